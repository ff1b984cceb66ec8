import type { Exchange, ExchangeWatcher } from './engine.ts';

/** Anything larger is handed to the engine in slices, since the engine keeps a copy for each frozen peer. */
export const WRITE_BYTES = 512 * 1024;

const HALVED_EVERY_BYTES = 4 * 1024 * 1024;
const MAX_HALVINGS = 5;
const DEFAULT_STALL_MS = 30_000;
/** uWS closes a socket 8 to 12 s after its last failed write, so a longer patience needs writes in between. */
const NUDGE_MS = 4000;

/** At most this much is in the engines' buffers. */
let heldBytes = 0;

/** Large writes are cheapest, but each peer that freezes leaves one in memory. So the more is held, the smaller they are. */
export function writeLimit(): number {
  return WRITE_BYTES >> Math.min(MAX_HALVINGS, Math.floor(heldBytes / HALVED_EVERY_BYTES));
}

export interface ResponseOwner {
  /** Everything written has left, after a `write` that returned false. */
  drained(): void;
  /** The peer left or, if `stalled`, took nothing for too long. Not called after `end` or `abort`. */
  closed(stalled: boolean): void;
  /** Keys, logins or origins have changed. */
  recheck?(): void;
}

/** The body of a long response, with the same backpressure on either engine. */
export class OpenResponse implements ExchangeWatcher {
  user: ResponseOwner | undefined;
  /** How long the peer may take nothing before it is dropped. */
  stallMs = DEFAULT_STALL_MS;
  /** Bytes that mean nothing between two writes. Without them, the end of a write may wait for the next write. */
  filler: Buffer | undefined;
  readonly #exchange: Exchange;
  readonly #open: Set<OpenResponse>;
  #rest: Buffer | undefined;
  #stall: NodeJS.Timeout | undefined;
  #movedAt = 0;
  /** Its part of `heldBytes`. */
  #held = 0;

  /** It is a member of `open` until it is over. */
  constructor(exchange: Exchange, open: Set<OpenResponse>) {
    this.#exchange = exchange;
    this.#open = open;
    exchange.watcher = this;
    open.add(this);
  }

  get blocked(): boolean {
    return this.#stall !== undefined;
  }

  /**
   * `chunk` is written whole and its memory is free again at once. `large` follows in slices as the peer takes them,
   * and after false it must not change. Then write nothing until `drained`.
   */
  write(chunk: Buffer, large?: Buffer): boolean {
    this.#rest = large;
    const taken = (chunk.length === 0 || this.#send(chunk)) && this.#writeRest();
    if (!taken && !this.#exchange.over && !this.#stall) {
      this.#movedAt = performance.now();
      this.#stall = setInterval(() => this.#checkStall(), Math.min(NUDGE_MS, this.stallMs / 4)).unref();
    }
    return taken;
  }

  end(): void {
    if (this.#rest) {
      this.abort();
      return;
    }
    this.#release();
    this.#exchange.end();
  }

  abort(): void {
    this.#release();
    this.#exchange.abort();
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
      if (this.#rest || this.filler) this.#resume();
      return;
    }
    const user = this.#release();
    this.#exchange.abort();
    user?.closed(true);
  }

  #resume(): void {
    // uWS sends what it holds, and tells whether any is left, only when it is given more. So give it very little.
    const nudge = this.#takeRest(1) ?? this.filler;
    if (nudge && !(this.#exchange.write(nudge) && this.#writeRest())) return;
    this.#unblock();
    this.user?.drained();
  }

  #unblock(): void {
    this.#hold(0);
    clearInterval(this.#stall);
    this.#stall = undefined;
  }

  #send(chunk: Buffer): boolean {
    const taken = this.#exchange.write(chunk);
    if (!taken && !this.#exchange.over) this.#hold(chunk.length);
    return taken;
  }

  #hold(bytes: number): void {
    heldBytes += bytes - this.#held;
    this.#held = bytes;
  }

  #writeRest(): boolean {
    while (this.#rest) if (!this.#send(this.#takeRest(writeLimit()) as Buffer)) return false;
    return true;
  }

  #takeRest(bytes: number): Buffer | undefined {
    const rest = this.#rest;
    this.#rest = rest && rest.length > bytes ? rest.subarray(bytes) : undefined;
    return rest?.subarray(0, bytes);
  }

  #release(): ResponseOwner | undefined {
    const { user } = this;
    this.#unblock();
    this.user = this.#rest = undefined;
    this.#open.delete(this);
    return user;
  }
}
