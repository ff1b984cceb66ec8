import { memoize } from '../core/memoize.ts';
import type { BodyWriter, ExchangeWatcher } from './engine.ts';

/** Anything larger is handed to the engine in parts, since the engine may keep a copy for each frozen peer. */
export const WRITE_BYTES = 512 * 1024;

const HALVED_EVERY_BYTES = 4 * 1024 * 1024;
const MAX_HALVINGS = 5;
const DEFAULT_STALL_MS = 30_000;
/** uWS closes a socket 8 to 12 s after its last failed write, so a longer patience needs writes in between. */
const NUDGE_MS = 4000;
const NO_CHUNKS: readonly Buffer[] = [];

/** At most this much is in the engines' buffers. */
let heldBytes = 0;

/** Large writes are cheapest, but each peer that freezes leaves one in memory. So the more is held, the smaller they are. */
export function writeLimit(): number {
  return WRITE_BYTES >> Math.min(MAX_HALVINGS, Math.floor(heldBytes / HALVED_EVERY_BYTES));
}

/** Cut after a line if there is one, so that a WebSocket's short messages stay whole. */
const halvesOf = memoize((chunk: Buffer): Buffer[] => {
  const middle = chunk.length >> 1;
  const cut = chunk.lastIndexOf('\n', middle) + 1 || middle;
  return [chunk.subarray(0, cut), chunk.subarray(cut)];
});

export interface ResponseOwner {
  /** Everything written has left, after a `write` that returned false. */
  drained(): void;
  /** The peer left or, if `stalled`, took nothing for too long. Not called after `end` or `abort`. */
  closed(stalled: boolean): void;
  /** Keys, logins or origins have changed. */
  recheck?(): void;
}

/** The body of a long response, with the same backpressure on either engine, compressed or not, HTTP or WebSocket. */
export class OpenResponse implements ExchangeWatcher {
  owner: ResponseOwner | undefined;
  /** How long the peer may take nothing before it is dropped. */
  stallMs = DEFAULT_STALL_MS;
  /** Bytes that mean nothing between two writes. Without them, the end of a write on uWS may wait for the next write. */
  filler: Buffer | undefined;
  readonly #writer: BodyWriter;
  readonly #open: Set<OpenResponse>;
  /** What the engine has not been given yet. */
  #unsent = NO_CHUNKS;
  #stall: NodeJS.Timeout | undefined;
  #movedAt = 0;
  /** Its part of `heldBytes`. */
  #held = 0;

  /** It is a member of `open` until it is over. */
  constructor(writer: BodyWriter, open: Set<OpenResponse>) {
    this.#writer = writer;
    this.#open = open;
    writer.watcher = this;
    open.add(this);
  }

  get blocked(): boolean {
    return this.#stall !== undefined;
  }

  /** Sends the chunks as the peer takes them. False if it is now blocked, until `drained`. */
  write(chunks: readonly Buffer[]): boolean {
    if (this.#stall) {
      this.#unsent = [...this.#unsent, ...chunks];
      return false;
    }
    const taken = this.#send(chunks);
    if (!taken && !this.#writer.over) {
      this.#movedAt = performance.now();
      this.#stall = setInterval(() => this.#checkStall(), Math.min(NUDGE_MS, this.stallMs / 4)).unref();
    }
    return taken;
  }

  end(): void {
    if (this.#unsent.length > 0) {
      this.abort();
      return;
    }
    this.#release();
    this.#writer.end();
  }

  abort(): void {
    this.#release();
    this.#writer.abort();
  }

  writable(): void {
    this.#movedAt = performance.now();
    if (this.#stall) this.#resume();
  }

  closed(): void {
    this.#release()?.closed(false);
  }

  #checkStall(): void {
    if (performance.now() - this.#movedAt < this.stallMs) {
      if (this.#unsent.length > 0 || this.filler) this.#resume();
      return;
    }
    const owner = this.#release();
    this.#writer.abort();
    owner?.closed(true);
  }

  #resume(): void {
    if ((this.#writer.full ?? !this.#nudge()) || !this.#send(this.#unsent)) return;
    this.#unblock();
    this.owner?.drained();
  }

  /** uWS sends what it holds, and tells whether it has room again, only when it is given more. So give it very little. */
  #nudge(): boolean {
    const [next, ...later] = this.#unsent;
    if (!next) return !this.filler || this.#writer.write(this.filler);
    this.#unsent = next.length > 1 ? [next.subarray(1), ...later] : later;
    return this.#writer.write(next.subarray(0, 1));
  }

  #send(chunks: readonly Buffer[]): boolean {
    this.#unsent = NO_CHUNKS;
    for (let index = 0, rest = chunks; index < rest.length; ) {
      const chunk = rest[index] as Buffer;
      if (chunk.length > writeLimit()) {
        rest = rest.toSpliced(index, 1, ...halvesOf(chunk));
        continue;
      }
      index++;
      // An empty chunk would end an HTTP/1.1 body.
      if (chunk.length === 0 || this.#writer.write(chunk)) continue;
      if (this.#writer.over) return false;
      this.#unsent = rest.slice(index);
      this.#hold(chunk.length);
      return false;
    }
    return true;
  }

  #hold(bytes: number): void {
    heldBytes += bytes - this.#held;
    this.#held = bytes;
  }

  #unblock(): void {
    this.#hold(0);
    clearInterval(this.#stall);
    this.#stall = undefined;
  }

  #release(): ResponseOwner | undefined {
    const { owner } = this;
    this.#unblock();
    this.owner = undefined;
    this.#unsent = NO_CHUNKS;
    this.#open.delete(this);
    return owner;
  }
}
