import type { Caller } from '../http/endpoint.ts';
import type { OpenResponse, ResponseOwner } from '../http/open-response.ts';
import type { Batch } from './batch.ts';
import { lastSequence } from './event-ids.ts';
import { pin } from './frame.ts';
import { bookmark, FILLER, heartbeat, opening } from './notices.ts';
import type { Reader, Target } from './reader.ts';
import type { Stream } from './stream.ts';

export interface ConnectionOptions {
  readonly streams: readonly Stream[];
  readonly caller: Caller;
  /** Whether a heartbeat marks the end of the snapshot or replay. */
  readonly signalsReady: boolean;
  /** Whether the client keeps each write to itself until the next one begins. */
  readonly readsAhead: boolean;
  onClose(connection: SseConnection): void;
}

/** One open response: its place in its streams' counts, its heartbeats and its right to stay. */
export class SseConnection implements Target, ResponseOwner {
  /** Its own, or its group's. */
  reader: Reader | undefined;
  readonly #response: OpenResponse;
  readonly #options: ConnectionOptions;
  /** The stream with the shortest heartbeat interval. */
  #pacemaker: Stream;

  constructor(response: OpenResponse, options: ConnectionOptions) {
    this.#response = response;
    this.#options = options;
    this.#pacemaker = this.#followSettings();
    response.user = this;
    response.filler = FILLER;
    for (const stream of options.streams) stream.addConnection(this);
    this.notify(opening());
  }

  get blocked(): boolean {
    return this.#response.blocked;
  }

  send({ bytes, large }: Batch): void {
    if (this.#response.write(bytes, large)) this.#push();
    else if (large) pin(large);
  }

  /** Writes something that a blocked reader can do without. */
  notify(text: string): void {
    if (!this.blocked && this.#response.write(Buffer.from(text))) this.#push();
  }

  ready(position: number): void {
    const interval = this.#pacemaker.settings.heartbeat_interval;
    this.notify(this.#options.signalsReady ? heartbeat(interval, position) : bookmark(position));
  }

  /** The id moves a filtered reader on, so that a long silence does not end in a gap. */
  beat(stream: Stream): void {
    if (stream !== this.#pacemaker || !this.reader) return;
    const upToDate = !this.reader.behind && this.reader.audience.settled;
    this.notify(heartbeat(stream.settings.heartbeat_interval, upToDate ? lastSequence() : undefined));
  }

  drained(): void {
    this.#push();
    this.reader?.resume();
  }

  closed(stalled: boolean): void {
    const { streams, onClose } = this.#options;
    for (const stream of streams) stream.removeConnection(this, stalled);
    onClose(this);
    this.reader = undefined;
  }

  recheck(): void {
    const { streams, caller } = this.#options;
    if (streams.some(({ settings }) => caller.refusal(settings.access))) this.end();
    else this.#pacemaker = this.#followSettings();
  }

  end(): void {
    if (!this.reader) return;
    if (this.blocked) this.#response.abort();
    else this.#response.end();
    this.closed(false);
  }

  #push(): void {
    if (this.#options.readsAhead) this.#response.write(FILLER);
  }

  #followSettings(): Stream {
    const { streams } = this.#options;
    this.#response.stallMs = Math.min(...streams.map(({ settings }) => settings.write_timeout));
    return streams.reduce((a, b) => (b.settings.heartbeat_interval < a.settings.heartbeat_interval ? b : a));
  }
}
