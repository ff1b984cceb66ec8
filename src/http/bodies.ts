import { ignore } from '../core/waiting.ts';
import { HttpError } from './endpoint.ts';
import type { Exchange, RequestHead } from './engine.ts';

const MAX_BYTES_IN_PROGRESS = 32 * 1024 * 1024;
const SILENCE_MS = 10_000;

const tooLarge = (limit: number): HttpError =>
  new HttpError(413, `the body is larger than the limit of ${limit} bytes`);

/** Reads request bodies, within a limit for each and one for all that are arriving at once. */
export class Bodies {
  #bytesInProgress = 0;

  /** Calls `done` once, unless the peer leaves first. */
  read(head: RequestHead, exchange: Exchange, limit: number, done: (body: Buffer | HttpError) => void): void {
    if (Number(head.headers['content-length']) > limit) {
      done(tooLarge(limit));
      return;
    }
    let chunks: Buffer[] | undefined = [];
    let bytes = 0;
    let silence: NodeJS.Timeout | undefined;
    const finish = (result?: Buffer | HttpError): void => {
      if (!chunks) return;
      chunks = undefined;
      clearTimeout(silence);
      this.#bytesInProgress -= bytes;
      if (result) done(result);
    };
    silence = setTimeout(() => finish(new HttpError(408, 'the body stopped arriving')), SILENCE_MS).unref();
    exchange.watcher = { writable: ignore, closed: () => finish() };
    exchange.readBody((chunk, last) => {
      if (!chunks) return;
      bytes += chunk.length;
      this.#bytesInProgress += chunk.length;
      if (bytes > limit) {
        finish(tooLarge(limit));
      } else if (last) {
        finish(Buffer.concat([...chunks, chunk]));
      } else if (this.#bytesInProgress > MAX_BYTES_IN_PROGRESS + limit) {
        finish(new HttpError(503, 'too many bodies are arriving at once', { 'Retry-After': '1' }));
      } else {
        chunks.push(Buffer.from(chunk));
        silence?.refresh();
      }
    });
  }
}
