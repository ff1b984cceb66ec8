import type { Socket } from 'node:net';
import { ignore } from '../../core/waiting.ts';
import type { Store } from '../../store/store.ts';
import type { Admission } from './client.ts';

/** Deliveries wait while this much output has yet to be sent. */
const CONGESTED_BYTES = 256 * 1024;
/** Reading waits while this much that was published has yet to reach the disk. */
const UNFLUSHED_BYTES = 2 * 1024 * 1024;
/** So that a flood of empty messages counts too. */
const BYTES_PER_MESSAGE = 200;
const LINGER_MS = 2000;
const KEEPALIVE_MS = 60_000;

export interface PeerEvents {
  /** Called again with no bytes when reading may go on after `blocked`. */
  read(bytes: Buffer): void;
  /** No longer congested. */
  drained(): void;
  closed(): void;
}

const NO_BYTES = Buffer.alloc(0);

/** An AMQP client's socket: one write for each turn's frames, and bounded memory in both directions. */
export class Peer {
  bytesRead = 0;
  ended = false;
  readonly #socket: Socket;
  readonly #events: PeerEvents;
  readonly #store: Store;
  readonly #maxUnsent: number;
  #output: Buffer[] = [];
  #outputBytes = 0;
  #unflushedBytes = 0;
  #commit: { done: Promise<void>; bytes: number } | undefined;
  #paused = false;

  constructor({ socket, maxMessageBytes, catalog }: Admission, events: PeerEvents) {
    this.#socket = socket;
    this.#events = events;
    this.#store = catalog.context.store;
    // Well above what deliveries can cause, since a client may read nothing until it has finished writing.
    this.#maxUnsent = 4 * CONGESTED_BYTES + 2 * maxMessageBytes;
    socket.setNoDelay(true).setKeepAlive(true, KEEPALIVE_MS);
    socket.on('error', ignore);
    socket.on('data', (bytes: Buffer) => {
      this.bytesRead += bytes.length;
      this.#read(bytes);
    });
    socket.on('close', () => {
      this.ended = true;
      events.closed();
    });
  }

  get congested(): boolean {
    return this.ended || this.#unsent >= CONGESTED_BYTES;
  }

  /** The reader should stop between frames, and keep the rest for later. */
  get blocked(): boolean {
    return this.waitingForDisk || this.#unsent >= this.#maxUnsent;
  }

  get waitingForDisk(): boolean {
    return this.#unflushedBytes >= UNFLUSHED_BYTES;
  }

  get #unsent(): number {
    return this.#outputBytes + this.#socket.writableLength;
  }

  write(bytes: Buffer): void {
    if (this.ended) return;
    if (this.#output.push(bytes) === 1) process.nextTick(() => this.#send());
    this.#outputBytes += bytes.length;
  }

  /** Counts a published message against this connection until its commit ends. */
  storing(bytes: number, done: Promise<void>): void {
    if (this.#commit?.done !== done) {
      const commit = { done, bytes: 0 };
      const release = (): void => {
        this.#unflushedBytes -= commit.bytes;
        this.#resume();
      };
      done.then(release, release);
      this.#commit = commit;
    }
    this.#commit.bytes += bytes + BYTES_PER_MESSAGE;
    this.#unflushedBytes += bytes + BYTES_PER_MESSAGE;
    if (this.#unflushedBytes >= UNFLUSHED_BYTES / 2) this.#store.hurry();
  }

  /** Sends what was written, reads no more, and closes even if the client never does. */
  end(): void {
    if (this.ended) return;
    this.#send();
    this.ended = true;
    this.#socket.end().resume();
    setTimeout(() => this.#socket.destroy(), LINGER_MS).unref();
  }

  #read(bytes: Buffer): void {
    if (this.ended) return;
    this.#events.read(bytes);
    if (!this.blocked || this.ended) return;
    this.#paused = true;
    this.#socket.pause();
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
    // Even one small frame is copied into the pool: written as it is, it would get native memory of its own.
    const bytes = Buffer.concat(this.#output, this.#outputBytes);
    this.#output = [];
    this.#outputBytes = 0;
    this.#socket.write(bytes, congested ? () => this.#sent() : undefined);
  }

  #sent(): void {
    this.#resume();
    if (!this.congested) this.#events.drained();
  }
}
