import type { Socket } from 'node:net';
import { type Claimant, halfSent, type Intake } from '../../broker/mqtt/intake.ts';
import type { Refusal } from '../../core/refusal.ts';
import { ignore } from '../../core/waiting.ts';
import { idleDescriptor, readInto, writeNow } from '../../platform/socket-internals.ts';
import { unsentOf, writeParts } from '../../platform/unsent-parts.ts';
import type { Store } from '../../store/store.ts';
import type { Admission } from './client.ts';

/** Deliveries wait while this much output has yet to be sent. */
const CONGESTED_BYTES = 256 * 1024;
/** Reading waits while this much that was published has yet to reach the disk. */
const UNFLUSHED_BYTES = 2 * 1024 * 1024;
/** So that a flood of empty messages counts too. */
const BYTES_PER_MESSAGE = 200;
/** Node follows a full read with up to 31 more from the same socket before it serves any other. */
const MESSAGES_PER_TURN = 128;
const READ_BYTES = 64 * 1024;
/** A read is this small until the client proves busy, so that one which has to wait for memory holds little. */
export const SMALL_READ_BYTES = 4096;
/** Pieces of this mean size are written where they lie, and smaller ones are joined. */
const LARGE_PIECE_BYTES = 2048;
const LINGER_MS = 2000;
const KEEPALIVE_MS = 60_000;

export interface PeerEvents {
  /** The bytes are good only until it returns. Called again with none when reading may go on after `blocked`. */
  read(bytes: Buffer): void;
  /** No longer congested. */
  drained(): void;
  /** It holds memory for a half-sent message that others wait for, and is not filling it. */
  stalled(refusal: Refusal): void;
  closed(): void;
}

const NO_BYTES = Buffer.alloc(0);
const sharedInput = Buffer.allocUnsafeSlow(READ_BYTES);
const smallInput = sharedInput.subarray(0, SMALL_READ_BYTES);

/** An AMQP client's socket: one write for each turn's frames, and bounded memory in both directions. */
export class Peer implements Claimant {
  received = 0;
  ended = false;
  readonly #socket: Socket;
  readonly #events: PeerEvents;
  readonly #store: Store;
  readonly #intake: Intake;
  readonly #maxUnsent: number;
  #output: Buffer[] = [];
  #outputBytes = 0;
  #unflushedBytes = 0;
  #commit: { done: Promise<void>; bytes: number } | undefined;
  #messagesThisTurn = 0;
  #reserved = false;
  #wantsRoom = false;
  #paused = false;

  constructor({ socket, maxMessageBytes, catalog, intake }: Admission, events: PeerEvents) {
    this.#socket = socket;
    this.#events = events;
    this.#store = catalog.context.store;
    this.#intake = intake;
    // Well above what deliveries can cause, since a client may read nothing until it has finished writing.
    this.#maxUnsent = 4 * CONGESTED_BYTES + 2 * maxMessageBytes;
    socket.setNoDelay(true).setKeepAlive(true, KEEPALIVE_MS);
    socket.on('error', ignore);
    let input = smallInput;
    readInto(
      socket,
      () => input,
      (length) => {
        const busy = length === input.length;
        this.#read(sharedInput.subarray(0, length));
        input = busy && (this.#reserved || !intake.full) ? sharedInput : smallInput;
      },
    );
    socket.on('data', (bytes: Buffer) => this.#read(bytes));
    socket.on('close', () => {
      this.ended = true;
      this.release();
      events.closed();
    });
  }

  get congested(): boolean {
    return this.ended || this.unsentBytes >= CONGESTED_BYTES;
  }

  /** The reader should stop between frames, and keep the rest for later. */
  get blocked(): boolean {
    return this.waiting || this.unsentBytes >= this.#maxUnsent;
  }

  /** For the disk, or for memory. */
  get waiting(): boolean {
    return this.#wantsRoom || this.#unflushedBytes >= (this.#intake.full ? 1 : UNFLUSHED_BYTES);
  }

  get unsentBytes(): number {
    return this.#outputBytes + this.#socket.writableLength;
  }

  write(bytes: Buffer): void {
    if (this.ended) return;
    if (this.#output.push(bytes) === 1) process.nextTick(() => this.#send());
    this.#outputBytes += bytes.length;
    // If the kernel takes it all, deliveries go on in this turn, while their records are still in memory.
    if (this.#outputBytes >= CONGESTED_BYTES && this.#socket.writableLength === 0) this.#send();
  }

  /** Asks the listeners' total for the memory of a large message that has begun. Reading is blocked until it is had. */
  reserve(bytes: number): void {
    this.#wantsRoom = !this.#intake.reserve(this, bytes);
    this.#reserved = true;
  }

  release(): void {
    this.#reserved = false;
    this.#wantsRoom = false;
    this.#intake.release(this);
  }

  granted(): void {
    this.#wantsRoom = false;
    this.#resume();
  }

  stalled(): void {
    if (!this.waiting) this.#events.stalled(halfSent());
  }

  /** Counts a published message against this connection until its commit ends. */
  storing(bytes: number, done: Promise<void>): void {
    if (this.#commit?.done !== done) {
      const commit = { done, bytes: 0 };
      const release = (): void => {
        this.#unflushedBytes -= commit.bytes;
        this.#intake.remove(commit.bytes);
        this.#resume();
      };
      done.then(release, release);
      this.#commit = commit;
    }
    this.#commit.bytes += bytes + BYTES_PER_MESSAGE;
    this.#unflushedBytes += bytes + BYTES_PER_MESSAGE;
    this.#intake.add(bytes + BYTES_PER_MESSAGE);
    this.#messagesThisTurn++;
    if (this.#unflushedBytes >= UNFLUSHED_BYTES / 2 || this.#intake.full) this.#store.hurry();
  }

  /** Sends what was written, reads no more, and closes even if the client never does. */
  end(): void {
    if (this.ended) return;
    this.#send();
    this.ended = true;
    this.#socket.end().resume();
    const linger = setTimeout(() => this.#socket.destroy(), LINGER_MS).unref();
    this.#socket.once('close', () => clearTimeout(linger));
  }

  #read(bytes: Buffer): void {
    if (this.ended) return;
    this.received += bytes.length;
    this.#events.read(bytes);
    const yielding = bytes.length === READ_BYTES && this.#messagesThisTurn >= MESSAGES_PER_TURN;
    if (this.ended || !(yielding || this.blocked)) return;
    this.#messagesThisTurn = 0;
    this.#paused = true;
    this.#socket.pause();
    if (yielding) setImmediate(() => this.#resume());
  }

  #resume(): void {
    if (!this.#paused || this.blocked) return;
    this.#paused = false;
    this.#socket.resume();
    this.#read(NO_BYTES);
  }

  #send(): void {
    if (this.#output.length === 0 || this.ended) return;
    const { congested } = this;
    const [pieces, length] = [this.#output, this.#outputBytes];
    const socket = this.#socket;
    this.#output = [];
    this.#outputBytes = 0;
    // Even one small frame is copied into the pool: written as it is, it would get native memory of its own.
    const parts = length >= pieces.length * LARGE_PIECE_BYTES ? pieces : [Buffer.concat(pieces, length)];
    const descriptor = idleDescriptor(socket);
    const written = descriptor < 0 ? 0 : writeNow(descriptor, parts.length > 1 ? parts : (parts[0] as Buffer), length);
    if (written === length) {
      if (congested) process.nextTick(() => this.#sent());
      return;
    }
    const { unsent, skip } = unsentOf(parts, written);
    writeParts(socket, unsent, skip, congested ? () => this.#sent() : undefined);
  }

  #sent(): void {
    this.#resume();
    if (!this.congested) this.#events.drained();
  }
}
