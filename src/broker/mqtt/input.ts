import type { Duplex } from 'node:stream';
import { Fifo } from '../../core/fifo.ts';
import { ownBytes, PacketReader, type PacketSink, type ReadListener } from '../../protocol/mqtt/packet-reader.ts';
import { type Claimant, halfSent, type Intake } from './intake.ts';
import { WebSocketStream } from './websocket-stream.ts';

const PAUSE_AT_BYTES = 256 * 1024;
const PARKED_OVERHEAD_BYTES = 128;
/** Node follows a full read with up to 31 more from the same socket before it serves any other. */
const PACKETS_PER_TURN = 256;

export interface InputOwner {
  limit(type: number): number;
  /** False leaves the packet waiting until `retry`. `overtaking` says that earlier ones are waiting. */
  take(buffer: Buffer, start: number, body: number, end: number, overtaking: boolean): boolean;
  /** A run of `take` calls is over. `more`: another read probably follows at once. */
  taken(more: boolean): void;
  /** The client has gone, and everything that it sent has been taken. */
  ended(): void;
  failed(error: unknown): void;
}

/**
 * Reads a connection. While its publishes have to wait, its pings and acknowledgements may overtake them, until
 * enough is waiting that the socket is paused.
 */
export class ClientInput implements PacketSink, ReadListener, Claimant {
  readonly #stream: Duplex;
  readonly #owner: InputOwner;
  readonly #intake: Intake;
  readonly #reader = new PacketReader(this);
  readonly #parked = new Fifo<Buffer>();
  readonly #parkedBodies = new Fifo<number>();
  #parkedBytes = 0;
  #packetsSinceYield = 0;
  #heardAt = performance.now();
  #wasFull = false;
  #wantsRoom = false;
  #paused = false;
  #retrying = false;
  #ended = false;
  #stopped = false;

  constructor(stream: Duplex, owner: InputOwner, intake: Intake) {
    this.#stream = stream;
    this.#owner = owner;
    this.#intake = intake;
    const end = (): void => {
      this.#ended = true;
      this.retry();
    };
    if (stream instanceof WebSocketStream) stream.feeds = this;
    stream.on('end', end).on('close', end);
    this.#reader.listen(stream, this);
  }

  /** Time in which the broker was not listening does not count. */
  get silentFor(): number {
    return this.#paused ? 0 : performance.now() - this.#heardAt;
  }

  get received(): number {
    return this.#reader.filled + (this.#stream instanceof WebSocketStream ? this.#stream.received : 0);
  }

  limit(type: number): number {
    return this.#owner.limit(type);
  }

  packet(buffer: Buffer, start: number, body: number, end: number): void {
    // A WebSocket or TLS may bring the rest of a packet that was still waiting for room.
    if (this.#wantsRoom) this.release();
    this.#packetsSinceYield++;
    if (this.#owner.take(buffer, start, body, end, this.#parked.length > 0)) return;
    this.#parked.push(ownBytes(buffer, start, end));
    this.#parkedBodies.push(body - start);
    this.#parkedBytes += end - start + PARKED_OVERHEAD_BYTES;
    this.#intake.add(end - start + PARKED_OVERHEAD_BYTES);
    if (this.#congested()) this.#reader.hold();
  }

  reserve(bytes: number): boolean {
    this.#wantsRoom = !this.#intake.reserve(this, bytes);
    return !this.#wantsRoom;
  }

  release(): void {
    this.#wantsRoom = false;
    this.#intake.release(this);
  }

  granted(): void {
    this.#wantsRoom = false;
    try {
      this.#reader.retry();
    } catch (error) {
      this.failed(error);
    }
    this.retry();
  }

  stalled(): void {
    if (!this.#paused) this.failed(halfSent());
  }

  failed(error: unknown): void {
    this.#owner.failed(error);
  }

  afterRead(full: boolean): boolean {
    this.#heardAt = performance.now();
    this.#owner.taken(full);
    if (this.#stopped) return true;
    if (this.#congested()) {
      this.#pause();
      return false;
    }
    // The first read of a turn is a small one.
    const again = full && this.#wasFull;
    this.#wasFull = full;
    if (again && this.#packetsSinceYield >= PACKETS_PER_TURN) {
      this.#wasFull = false;
      this.#packetsSinceYield = 0;
      this.#stream.pause();
      setImmediate(() => this.#paused || this.#stream.resume());
      return false;
    }
    return !this.#intake.full;
  }

  /** Offers the waiting packets again. */
  retry(): void {
    if (this.#retrying || this.#stopped) return;
    this.#retrying = true;
    try {
      for (let next = this.#parked.at(0); next; next = this.#parked.at(0)) {
        const taken = this.#owner.take(next, 0, this.#parkedBodies.at(0) as number, next.length, false);
        if (!taken || this.#stopped) break;
        this.#parked.shift();
        this.#parkedBodies.shift();
        this.#unpark(next.length + PARKED_OVERHEAD_BYTES);
      }
      if (!this.#congested()) this.#reader.retry();
    } catch (error) {
      this.failed(error);
    }
    this.#retrying = false;
    this.#owner.taken(false);
    if (this.#congested()) this.#pause();
    else this.#resume();
    if (this.#ended && this.#parked.length === 0 && !this.#wantsRoom) this.#owner.ended();
  }

  /** Whatever still arrives is read and thrown away: closing on unread bytes would reset the connection. */
  stop(): void {
    this.#stopped = true;
    this.#reader.stop();
    this.#parked.drain();
    this.#unpark(this.#parkedBytes);
    this.release();
    this.#resume();
  }

  #congested(): boolean {
    return this.#wantsRoom || this.#parkedBytes >= PAUSE_AT_BYTES || (this.#parkedBytes > 0 && this.#intake.full);
  }

  #unpark(bytes: number): void {
    this.#parkedBytes -= bytes;
    this.#intake.remove(bytes);
  }

  #pause(): void {
    this.#paused = true;
    this.#stream.pause();
  }

  #resume(): void {
    if (!this.#paused) return;
    this.#paused = false;
    this.#heardAt = performance.now();
    this.#stream.resume();
  }
}
