import type { Message } from '../../core/message.ts';
import { MAX_READ_BYTES } from '../../match/readings.ts';
import type { Recorder } from './recorder.ts';

/** For the messages that come while the file is being checked. */
const MAX_BYTES = 32 << 20;
const MESSAGE_OVERHEAD = 300;
/** A batch is recorded once it has this size or this age. */
const BATCH_BYTES = 32 << 10;
const BATCH_MS = 250;
/** A message that is older than this when it is announced has brought its own time. */
const OWN_TIME_MS = 2;

/**
 * Messages wait here to be recorded together. At a usual site's pace, one at a time would find the processor's caches
 * cold each time, and would delay its delivery.
 */
export class Inbox {
  /** Messages wait until there is one. */
  recorder: Recorder | undefined;
  #messages: Message[] = [];
  #receivedHere: boolean[] = [];
  #bytes = 0;
  #timer: NodeJS.Timeout | undefined;

  /** False if there is no room for it. */
  add(message: Message): boolean {
    if (message.payload.length > MAX_READ_BYTES) return true;
    if (this.#bytes >= MAX_BYTES) return false;
    this.#bytes += MESSAGE_OVERHEAD + (this.recorder ? message.payload.length : this.#bytesKeptAlive(message));
    this.#messages.push(message);
    this.#receivedHere.push(message.timeProvisional || Math.abs(Date.now() - message.receivedAt) <= OWN_TIME_MS);
    if (this.#bytes >= BATCH_BYTES) this.empty();
    else this.#timer ??= setTimeout(() => this.#timeUp(), BATCH_MS).unref();
    return true;
  }

  empty(): void {
    const { recorder } = this;
    const [messages, receivedHere] = [this.#messages, this.#receivedHere];
    if (!recorder || messages.length === 0) return;
    this.#messages = [];
    this.#receivedHere = [];
    this.#bytes = 0;
    for (let index = 0; index < messages.length; index++) {
      recorder.take(messages[index] as Message, receivedHere[index] as boolean);
    }
  }

  /** A payload may be part of a larger allocation, which matters in a long wait. */
  #bytesKeptAlive({ payload: { buffer } }: Message): number {
    return buffer === this.#messages.at(-1)?.payload.buffer ? 0 : buffer.byteLength;
  }

  #timeUp(): void {
    this.#timer = undefined;
    this.empty();
  }
}
