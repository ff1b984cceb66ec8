import { createHash } from 'node:crypto';
import { NoRoomError, type StoreFullError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';

/** Roughly what a message takes while it waits for room, beside its payload. */
const WAITING_BYTES = 2500;
const ENTRY_BYTES = 200;
/** Past half of the total, only sessions with fewer waiting than this add more, so a flood cannot crowd devices out. */
const USUAL_WINDOW = 32;
const LOOK_FOR_ROOM_MS = 2000;

/** What all sessions' withheld messages share. */
export interface WithheldPool {
  waitingBytes: number;
  entries: number;
  limit(): number;
  storeWritable(): boolean;
}

interface Entry {
  readonly fingerprint: string;
  stored: boolean;
  /** Only the client has the message, and must send it again once there is room. */
  forgotten: boolean;
  /** False if its connection has gone. */
  acknowledge(): boolean;
}

function fingerprintOf({ subject, payload }: Message): string {
  return createHash('sha1').update(subject).update('\0').update(payload).digest('base64');
}

/**
 * A persistent MQTT 3 client's messages that reached the local site and found a store full. Each waits for room, over
 * reconnections too, and is acknowledged once it is stored. The client keeps its copy meanwhile, so a crash loses none.
 */
export class WithheldMessages {
  readonly #pool: WithheldPool;
  readonly #reconnect: () => void;
  readonly #byId = new Map<number, Entry>();
  readonly #waiting = new Set<AbortController>();
  #lookingForRoom: NodeJS.Timeout | undefined;

  /** `reconnect` ends the client's connection, which is the only way to have it send its messages again. */
  constructor(pool: WithheldPool, reconnect: () => void) {
    this.#pool = pool;
    this.#reconnect = reconnect;
  }

  add(packetId: number, message: Message, error: StoreFullError, acknowledge: () => boolean): void {
    const pool = this.#pool;
    const entry = { fingerprint: fingerprintOf(message), stored: false, forgotten: false, acknowledge };
    const share = this.#waiting.size < USUAL_WINDOW ? 1 : 0.5;
    this.#remove(packetId);
    if (pool.entries * ENTRY_BYTES < pool.limit()) {
      this.#byId.set(packetId, entry);
      pool.entries++;
    }
    if (error instanceof NoRoomError && pool.waitingBytes < pool.limit() * share && this.#byId.has(packetId))
      void this.#wait(packetId, entry, error, WAITING_BYTES + message.payload.length);
    else this.#forget(entry);
  }

  /** Whether this PUBLISH repeats a withheld one. If so it must not be delivered, and `acknowledge` is called in time. */
  takeResend(packetId: number, message: Message, dup: boolean, acknowledge: () => boolean): boolean {
    const entry = this.#byId.get(packetId);
    if (!entry) return false;
    // A device that has restarted uses its packet ids afresh.
    const repeats = dup && entry.fingerprint === fingerprintOf(message);
    entry.acknowledge = acknowledge;
    if (!repeats || (entry.stored && acknowledge())) this.#remove(packetId);
    return repeats;
  }

  /** The session has ended, so what still waits is lost, and recorded as such. */
  discard(): void {
    clearInterval(this.#lookingForRoom);
    for (const packetId of this.#byId.keys()) this.#remove(packetId);
    for (const waiting of this.#waiting) waiting.abort();
  }

  async #wait(packetId: number, entry: Entry, error: NoRoomError, bytes: number): Promise<void> {
    const waiting = new AbortController();
    this.#waiting.add(waiting);
    this.#pool.waitingBytes += bytes;
    try {
      await error.retry(waiting.signal);
      entry.stored = true;
      if (this.#byId.get(packetId) === entry && entry.acknowledge()) this.#remove(packetId);
    } catch {
      if (waiting.signal.aborted) error.drop();
      else this.#forget(entry);
    }
    this.#waiting.delete(waiting);
    this.#pool.waitingBytes -= bytes;
  }

  #forget(entry: Entry): void {
    entry.forgotten = true;
    this.#lookingForRoom ??= setInterval(() => this.#askForResends(), LOOK_FOR_ROOM_MS).unref();
  }

  #askForResends(): void {
    const pool = this.#pool;
    if (this.#waiting.size > 0 || pool.waitingBytes > pool.limit() / 2 || !pool.storeWritable()) return;
    clearInterval(this.#lookingForRoom);
    this.#lookingForRoom = undefined;
    for (const [packetId, { forgotten }] of this.#byId) if (forgotten) this.#remove(packetId);
    this.#reconnect();
  }

  #remove(packetId: number): void {
    if (this.#byId.delete(packetId)) this.#pool.entries--;
  }
}
