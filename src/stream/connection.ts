import type { Caller } from '../http/endpoint.ts';
import type { Outlet, OutletUser } from '../http/outlet.ts';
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
  onClose(connection: Connection): void;
}

/** One open response: its place in its streams' counts, its heartbeats and its right to stay. */
export class Connection implements Target, OutletUser {
  /** Its own, or its group's. */
  reader: Reader | undefined;
  readonly #outlet: Outlet;
  readonly #options: ConnectionOptions;
  /** The stream with the shortest heartbeat interval. */
  #pacemaker: Stream;

  constructor(outlet: Outlet, options: ConnectionOptions) {
    this.#outlet = outlet;
    this.#options = options;
    this.#pacemaker = this.#followSettings();
    outlet.user = this;
    outlet.filler = FILLER;
    for (const stream of options.streams) stream.addConnection(this);
    this.notify(opening());
  }

  get blocked(): boolean {
    return this.#outlet.blocked;
  }

  send({ bytes, large }: Batch): void {
    if (this.#outlet.write(bytes, large)) this.#push();
    else if (large) pin(large);
  }

  /** Writes something that a blocked reader can do without. */
  notify(text: string): void {
    if (!this.blocked && this.#outlet.write(Buffer.from(text))) this.#push();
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
    if (this.blocked) this.#outlet.abort();
    else this.#outlet.end();
    this.closed(false);
  }

  #push(): void {
    if (this.#options.readsAhead) this.#outlet.write(FILLER);
  }

  #followSettings(): Stream {
    const { streams } = this.#options;
    this.#outlet.stallMs = Math.min(...streams.map(({ settings }) => settings.write_timeout));
    return streams.reduce((a, b) => (b.settings.heartbeat_interval < a.settings.heartbeat_interval ? b : a));
  }
}
