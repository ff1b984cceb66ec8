import type { Caller } from '../http/endpoint.ts';
import type { OpenResponse, ResponseOwner } from '../http/open-response.ts';
import type { FrameBatch } from './batch.ts';
import { lastSequence } from './event-ids.ts';
import type { ReaderTarget, StreamReader } from './reader.ts';
import type { Stream, StreamClient } from './stream.ts';
import type { WireFormat } from './wire-formats.ts';

export interface ConnectionOptions {
  readonly streams: readonly Stream[];
  readonly caller: Caller;
  readonly format: WireFormat;
  /** Whether a heartbeat marks the end of the snapshot or replay. */
  readonly signalsReady: boolean;
  /** Whether the client keeps each write to itself until the next one begins. */
  readonly readsAhead: boolean;
  onClose(connection: StreamConnection): void;
}

/** One open response: its place in its streams' counts, its heartbeats and its right to stay. */
export class StreamConnection implements ReaderTarget, StreamClient, ResponseOwner {
  /** Its own, or its group's. */
  reader: StreamReader | undefined;
  readonly #response: OpenResponse;
  readonly #options: ConnectionOptions;
  /** The stream with the shortest heartbeat interval. */
  #heartbeatSource: Stream;

  constructor(response: OpenResponse, options: ConnectionOptions) {
    this.#response = response;
    this.#options = options;
    this.#heartbeatSource = this.#followSettings();
    response.owner = this;
    response.filler = options.format.filler;
    for (const stream of options.streams) stream.addConnection(this);
    this.#notify(options.format.opening());
  }

  get blocked(): boolean {
    return this.#response.blocked;
  }

  send(batch: FrameBatch): void {
    if (this.#response.write(batch.chunks(this.#options.format.render))) this.#releaseLastWrite();
  }

  ready(position: number): void {
    const { format, signalsReady } = this.#options;
    const interval = this.#heartbeatSource.settings.heartbeat_interval;
    if (signalsReady) this.#notify(format.heartbeat(interval, position));
  }

  /** The id moves a filtered reader on, so that a long silence does not end in a gap. */
  beat(stream: Stream): void {
    if (stream !== this.#heartbeatSource || !this.reader) return;
    const position = !this.reader.behind && this.reader.audience.settled ? lastSequence() : undefined;
    this.#notify(this.#options.format.heartbeat(stream.settings.heartbeat_interval, position));
  }

  drained(): void {
    this.#releaseLastWrite();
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
    else this.#heartbeatSource = this.#followSettings();
  }

  end(): void {
    if (!this.reader) return;
    if (this.blocked) this.#response.abort();
    else this.#response.end();
    this.closed(false);
  }

  /** Writes something that a blocked reader can do without. */
  #notify(text: string): void {
    if (text && !this.blocked && this.#response.write([Buffer.from(text)])) this.#releaseLastWrite();
  }

  #releaseLastWrite(): void {
    const { readsAhead, format } = this.#options;
    if (readsAhead && format.filler) this.#response.write([format.filler]);
  }

  #followSettings(): Stream {
    const { streams } = this.#options;
    this.#response.stallMs = Math.min(...streams.map(({ settings }) => settings.write_timeout));
    return streams.reduce((a, b) => (b.settings.heartbeat_interval < a.settings.heartbeat_interval ? b : a));
  }
}
