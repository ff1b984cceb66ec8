import type { Audience } from './audience.ts';
import { Batch } from './batch.ts';
import type { SseConnection } from './connection.ts';
import { lastSequence } from './event-ids.ts';
import type { Frame } from './frame.ts';
import { gap } from './notices.ts';
import { Reader, type Target } from './reader.ts';

const share = new Batch();

/** Connections that take turns. Together they are one reader, which falls behind only while all of them are blocked. */
export class Group implements Target {
  readonly reader: Reader;
  /** In the order of their next turns. */
  readonly #members = new Set<SseConnection>();

  constructor(audience: Audience) {
    this.reader = new Reader(audience, this);
    this.reader.start(undefined, false);
  }

  get blocked(): boolean {
    for (const member of this.#members) if (!member.blocked) return false;
    return true;
  }

  /** A member cannot resume: what it missed went to the others, or was lost with its connection. */
  add(member: SseConnection, resuming: boolean): void {
    member.reader = this.reader;
    this.#members.add(member);
    if (resuming) {
      for (const stream of this.reader.audience.streams) stream.reportGap('group');
      member.notify(gap('group'));
    }
    member.ready(lastSequence());
    this.reader.resume();
  }

  remove(member: SseConnection): void {
    this.#members.delete(member);
  }

  ready(): void {}

  send({ frames, multiplexed }: Batch): void {
    const free: SseConnection[] = [];
    for (const member of this.#members) {
      if (free.length === frames.length) break;
      if (!member.blocked) free.push(member);
    }
    for (const [turn, member] of free.entries()) {
      share.reset(multiplexed, Number.POSITIVE_INFINITY);
      for (let index = turn; index < frames.length; index += free.length) share.add(frames[index] as Frame);
      member.send(share);
    }
    // Those who had the last frames go to the back.
    for (const member of free.slice(0, frames.length % free.length || free.length)) {
      if (this.#members.delete(member)) this.#members.add(member);
    }
  }
}
