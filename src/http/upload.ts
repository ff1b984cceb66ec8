import { Readable } from 'node:stream';
import { ignore } from '../core/waiting.ts';
import { isPlainEncoding, SILENCE_MS, stoppedArriving, tooLarge } from './bodies.ts';
import { HttpError } from './endpoint.ts';
import type { HttpExchange, RequestHead } from './engine.ts';

const BUFFER_BYTES = 256 * 1024;

/** A request body that is read as it arrives. The sender waits while its reader does. */
export class BodyUpload extends Readable {
  readonly #exchange: HttpExchange;
  readonly #limit: number;
  /** Runs only while we wait for the sender. */
  #silence: NodeJS.Timeout | undefined;
  #bytes = 0;
  #whole = false;

  constructor({ headers }: RequestHead, exchange: HttpExchange, limit: number) {
    super({ highWaterMark: BUFFER_BYTES });
    if (Number(headers['content-length']) > limit) throw tooLarge(limit);
    if (!isPlainEncoding(headers['content-encoding'])) {
      throw new HttpError(415, 'send this file as it is, with no Content-Encoding');
    }
    this.#exchange = exchange;
    this.#limit = limit;
    // The handler may not have begun to read, and will find the error when it does.
    this.on('error', ignore);
    exchange.watcher = {
      writable: ignore,
      closed: () => this.#whole || this.destroy(new HttpError(400, 'the body was cut short')),
    };
    exchange.readBody((chunk, last) => this.#take(chunk, last));
  }

  override _read(): void {
    this.#silence ??= setTimeout(() => this.destroy(stoppedArriving()), 3 * SILENCE_MS).unref();
    this.#exchange.pauseBody(false);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#stopWaiting();
    this.#exchange.pauseBody(false);
    done(error);
  }

  #take(chunk: Buffer, last: boolean): void {
    if (this.destroyed) return;
    this.#stopWaiting();
    this.#bytes += chunk.length;
    if (this.#bytes > this.#limit) {
      this.destroy(tooLarge(this.#limit));
      return;
    }
    this.#whole = last;
    const room = this.push(Buffer.from(chunk));
    if (last) {
      this.#stopWaiting();
      this.push(null);
    } else if (!room) this.#exchange.pauseBody(true);
  }

  #stopWaiting(): void {
    clearTimeout(this.#silence);
    this.#silence = undefined;
  }
}
