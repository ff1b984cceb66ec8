import { unzipSync } from 'node:zlib';
import { describeError } from '../core/errors.ts';
import { HttpError } from './endpoint.ts';
import type { ExchangeWatcher, HttpExchange, RequestHead } from './engine.ts';

const MAX_BYTES_IN_PROGRESS = 32 * 1024 * 1024;
export const SILENCE_MS = 10_000;
const CHECK_MS = 1000;
const NO_BYTES = Buffer.alloc(0);

type Done = (body: Buffer | HttpError) => void;

export const tooLarge = (limit: number): HttpError =>
  new HttpError(413, `the body is larger than the limit of ${limit} bytes`);

export const stoppedArriving = (): HttpError => new HttpError(408, 'the body stopped arriving');

/** Some clients put their character set in this header. */
export const isPlainEncoding = (encoding: string | undefined): boolean => /^(identity|utf-?8|)$/i.test(encoding ?? '');

function isCompressed(encoding: string | undefined): boolean {
  if (encoding === undefined || isPlainEncoding(encoding)) return false;
  if (/^(gzip|x-gzip|deflate)$/i.test(encoding)) return true;
  throw new HttpError(415, 'Content-Encoding must be gzip or deflate, or absent', {
    'Accept-Encoding': 'gzip, deflate',
  });
}

/** In the caller's turn, so that pipelined requests keep their order. */
function unpacked(body: Buffer, limit: number): Buffer | HttpError {
  try {
    const bytes = body.length === 0 ? body : unzipSync(body, { maxOutputLength: limit });
    // A short result lies in a buffer of 16 KiB, all of which a waiting message would keep.
    return bytes.length < bytes.buffer.byteLength / 2 ? Buffer.from(bytes) : bytes;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') return tooLarge(limit);
    return new HttpError(400, `the body is not what its Content-Encoding says: ${describeError(error)}`);
  }
}

/** What the bodies that are still arriving share. */
interface Progress {
  readonly bodies: Set<ArrivingBody>;
  bytes: number;
}

class ArrivingBody implements ExchangeWatcher {
  silentMs = 0;
  readonly #progress: Progress;
  /** NaN if the request does not say. */
  readonly #declared: number;
  readonly #limit: number;
  #done: Done | undefined;
  #memory: Buffer = NO_BYTES;
  #length = 0;

  constructor(progress: Progress, declared: number, limit: number, done: Done) {
    this.#progress = progress;
    this.#declared = declared;
    this.#limit = limit;
    this.#done = done;
    progress.bodies.add(this);
  }

  take(chunk: Buffer, last: boolean): void {
    if (!this.#done) return;
    const length = this.#length + chunk.length;
    if (length > this.#limit) {
      this.finish(tooLarge(this.#limit));
      return;
    }
    if (length > this.#memory.length) {
      const size = last ? length : Math.max(length, this.#declared || Math.min(2 * length, this.#limit));
      const whole = last || length === this.#declared;
      if (!whole && this.#progress.bytes + size > MAX_BYTES_IN_PROGRESS + this.#limit) {
        this.finish(new HttpError(503, 'too many bodies are arriving at once', { 'Retry-After': '1' }));
        return;
      }
      this.#grow(size);
    }
    this.#memory.set(chunk, this.#length);
    this.#length = length;
    this.silentMs = 0;
    if (last) this.finish(length === this.#memory.length ? this.#memory : this.#memory.subarray(0, length));
  }

  writable(): void {}

  closed(): void {
    this.finish(undefined);
  }

  finish(result: Buffer | HttpError | undefined): void {
    const done = this.#done;
    this.#progress.bodies.delete(this);
    this.#progress.bytes -= this.#memory.length;
    this.#memory = NO_BYTES;
    this.#done = undefined;
    if (result) done?.(result);
  }

  #grow(size: number): void {
    const memory = Buffer.allocUnsafe(size);
    if (this.#length > 0) this.#memory.copy(memory, 0, 0, this.#length);
    this.#progress.bytes += size - this.#memory.length;
    this.#memory = memory;
  }
}

/** Reads request bodies, within a limit for each and one for all that are arriving at once. */
export class Bodies {
  readonly #progress: Progress = { bodies: new Set(), bytes: 0 };
  /** One for all, since most bodies arrive with their heads and a timer each would cost more than reading them. */
  #timer: NodeJS.Timeout | undefined;

  /** Calls `done` once, unless the peer leaves first. Throws if the head alone shows that the body cannot be taken. */
  read(head: RequestHead, exchange: HttpExchange, limit: number, done: Done): void {
    const declared = Number(head.headers['content-length']);
    if (declared > limit) throw tooLarge(limit);
    const arrived: Done = isCompressed(head.headers['content-encoding'])
      ? (body) => done(body instanceof HttpError ? body : unpacked(body, limit))
      : done;
    const body = new ArrivingBody(this.#progress, declared, limit, arrived);
    this.#timer ??= setInterval(() => this.#endSilent(), CHECK_MS).unref();
    exchange.watcher = body;
    exchange.readBody((chunk, last) => body.take(chunk, last));
  }

  #endSilent(): void {
    const { bodies } = this.#progress;
    for (const body of bodies) {
      body.silentMs += CHECK_MS;
      if (body.silentMs > SILENCE_MS) body.finish(stoppedArriving());
    }
    if (bodies.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
