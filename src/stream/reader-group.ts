import type { StreamAudience } from './audience.ts';
import { FrameBatch } from './batch.ts';
import type { StreamConnection } from './connection.ts';
import { lastSequence } from './event-ids.ts';
import type { EventFrame } from './frame.ts';
import { gapFrame } from './notices.ts';
import { type ReaderTarget, StreamReader } from './reader.ts';

/** Connections that take turns. Together they are one reader, which falls behind only while all of them are blocked. */
export class ReaderGroup implements ReaderTarget {
  readonly reader: StreamReader;
  /** In the order of their next turns. */
  readonly #members = new Set<StreamConnection>();

  constructor(audience: StreamAudience) {
    this.reader = new StreamReader(audience, this);
    this.reader.start(undefined, false);
  }

  get blocked(): boolean {
    for (const member of this.#members) if (!member.blocked) return false;
    return true;
  }

  /** A member cannot resume: what it missed went to the others, or was lost with its connection. */
  add(member: StreamConnection, resuming: boolean): void {
    member.reader = this.reader;
    this.#members.add(member);
    if (resuming) {
      for (const stream of this.reader.audience.streams) stream.reportGap('group');
      const notice = new FrameBatch(false);
      notice.add(gapFrame('group'));
      member.send(notice);
    }
    member.ready(lastSequence());
    this.reader.resume();
  }

  remove(member: StreamConnection): void {
    this.#members.delete(member);
  }

  ready(): void {}

  send({ frames, multiplexed }: FrameBatch): void {
    const free: StreamConnection[] = [];
    for (const member of this.#members) {
      if (free.length === frames.length) break;
      if (!member.blocked) free.push(member);
    }
    for (const [turn, member] of free.entries()) {
      const share = new FrameBatch(multiplexed, Number.POSITIVE_INFINITY);
      for (let index = turn; index < frames.length; index += free.length) share.add(frames[index] as EventFrame);
      member.send(share);
    }
    // Those who had the last frames go to the back.
    for (const member of free.slice(0, frames.length % free.length || free.length)) {
      if (this.#members.delete(member)) this.#members.add(member);
    }
  }
}
