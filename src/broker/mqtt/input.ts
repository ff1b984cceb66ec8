import type { Duplex } from 'node:stream';
import { Fifo } from '../../core/fifo.ts';
import { PacketReader } from './packet-reader.ts';

const PAUSE_AT_BYTES = 256 * 1024;
const PARKED_OVERHEAD_BYTES = 64;
/** Node's largest read. It follows one with up to 31 more from the same socket before it serves any other. */
const FULL_READ_BYTES = 64 * 1024;
const PACKETS_PER_TURN = 256;
const HEARD_WHILE_PAUSED_MS = 500;

export interface InputOwner {
  limit(type: number): number;
  /** False leaves the packet waiting until `retry`. `overtaking` says that earlier ones are waiting. */
  take(buffer: Buffer, start: number, body: number, end: number, overtaking: boolean): boolean;
  /** The client has shown life, or is not being listened to. */
  heard(): void;
  /** The client has gone, and everything that it sent has been taken. */
  ended(): void;
  failed(error: unknown): void;
}

/**
 * Reads a connection. While its publishes have to wait, its pings and acknowledgements may overtake them, until
 * enough is waiting that the socket is paused.
 */
export class Input {
  readonly #stream: Duplex;
  readonly #owner: InputOwner;
  readonly #reader: PacketReader;
  readonly #parked = new Fifo<Buffer>();
  readonly #parkedBodies = new Fifo<number>();
  #parkedBytes = 0;
  #pausedTimer: NodeJS.Timeout | undefined;
  #packetsSinceYield = 0;
  #reading = false;
  #ended = false;
  #stopped = false;

  constructor(stream: Duplex, owner: InputOwner) {
    this.#stream = stream;
    this.#owner = owner;
    this.#reader = new PacketReader({
      limit: (type) => owner.limit(type),
      packet: (buffer, start, body, end) => {
        this.#packetsSinceYield++;
        if (this.#stopped || owner.take(buffer, start, body, end, this.#parked.length > 0)) return;
        this.#parked.push(buffer.subarray(start, end));
        this.#parkedBodies.push(body - start);
        this.#parkedBytes += end - start + PARKED_OVERHEAD_BYTES;
      },
    });
    const end = (): void => {
      this.#ended = true;
      this.retry();
    };
    stream.on('data', (chunk: Buffer) => this.#read(chunk));
    stream.on('end', end).on('close', end);
  }

  /** Offers the waiting packets again. */
  retry(): void {
    if (this.#reading || this.#stopped) return;
    this.#reading = true;
    try {
      for (let next = this.#parked.at(0); next && !this.#stopped; next = this.#parked.at(0)) {
        if (!this.#owner.take(next, 0, this.#parkedBodies.at(0) as number, next.length, false)) break;
        this.#parked.shift();
        this.#parkedBodies.shift();
        this.#parkedBytes -= next.length + PARKED_OVERHEAD_BYTES;
      }
    } catch (error) {
      this.#owner.failed(error);
    }
    this.#reading = false;
    if (this.#parkedBytes < PAUSE_AT_BYTES) this.#resume();
    if (this.#ended && this.#parked.length === 0) this.#owner.ended();
  }

  /** Whatever still arrives is read and thrown away: closing on unread bytes would reset the connection. */
  stop(): void {
    this.#stopped = true;
    this.#parked.drain();
    this.#resume();
  }

  #read(chunk: Buffer): void {
    if (this.#stopped) return;
    this.#reading = true;
    try {
      this.#reader.read(chunk);
      this.#owner.heard();
    } catch (error) {
      this.#owner.failed(error);
    }
    this.#reading = false;
    if (this.#stopped) return;
    if (this.#parkedBytes >= PAUSE_AT_BYTES) {
      this.#stream.pause();
      this.#pausedTimer ??= setInterval(() => this.#owner.heard(), HEARD_WHILE_PAUSED_MS).unref();
    } else if (chunk.length >= FULL_READ_BYTES && this.#packetsSinceYield >= PACKETS_PER_TURN) {
      this.#packetsSinceYield = 0;
      this.#stream.pause();
      setImmediate(() => this.#pausedTimer || this.#stream.resume());
    }
  }

  #resume(): void {
    if (!this.#pausedTimer) return;
    clearInterval(this.#pausedTimer);
    this.#pausedTimer = undefined;
    this.#stream.resume();
  }
}
