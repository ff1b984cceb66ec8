import { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import type { Claimant, Intake } from './intake.ts';

const UNRESERVED_BYTES = 16 * 1024;

export interface FrameRoom {
  readonly intake: Intake;
  readonly largestFrame: number;
  stalled(): void;
}

/**
 * A WebSocket as a stream of bytes. The library gathers each message before it shows any of it, so a large one takes
 * its room from the intake, as a large packet does. Its own stream has no way to be held back for that.
 */
export class WebSocketStream extends Duplex implements Claimant {
  /** Since the last whole message. */
  received = 0;
  feeds: Claimant | undefined;
  readonly #websocket: WebSocket;
  readonly #room: FrameRoom;
  #wantsRoom = false;

  constructor(websocket: WebSocket, socket: Duplex, room: FrameRoom) {
    super();
    this.#websocket = websocket;
    this.#room = room;
    socket.prependListener('data', (chunk: Buffer) => {
      this.received += chunk.length;
    });
    socket.on('data', () => {
      if (this.received > UNRESERVED_BYTES) this.#wantsRoom = !room.intake.reserve(this, room.largestFrame);
      this.#steer();
    });
    websocket.on('message', (message: Buffer) => {
      this.#release();
      this.push(message);
    });
    websocket.on('close', () => {
      this.#release();
      this.push(null);
    });
    this.on('resume', () => this.#steer()).on('pause', () => this.#steer());
  }

  granted(): void {
    this.#wantsRoom = false;
    this.#steer();
  }

  stalled(): void {
    if (!this.isPaused()) this.#room.stalled();
  }

  override _read(): void {}

  override _writev(chunks: { chunk: Buffer }[], done: (error?: Error) => void): void {
    for (const [index, { chunk }] of chunks.entries())
      this.#websocket.send(chunk, index === chunks.length - 1 ? done : undefined);
  }

  override _final(done: () => void): void {
    this.#websocket.close();
    done();
  }

  override _destroy(_error: Error | null, done: () => void): void {
    this.#websocket.terminate();
    done();
  }

  #release(): void {
    this.#room.intake.release(this);
    this.received = 0;
    this.#wantsRoom = false;
  }

  #steer(): void {
    if (this.#wantsRoom || this.isPaused()) this.#websocket.pause();
    else this.#websocket.resume();
  }
}
