import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffDelay } from '../../core/backoff.ts';
import { describeError, OperatorError } from '../../core/errors.ts';
import { errorCode, OWNER_ONLY } from '../../platform/files.ts';

const BACKOFF = { initial_interval: 500, max_interval: 300_000, multiplier: 2, jitter: 0.2 };
const STALLED_AFTER_MS = 60_000;
/** Each attempt at a server that cannot resume costs a metered link the whole way so far. */
const MAX_FRESH_STARTS = 5;
const PASSING_STATUSES = [408, 425, 429];
const DISK_FAULTS = ['ENOSPC', 'EDQUOT', 'EROFS', 'EIO'];

export interface Digest {
  bytes: number;
  sha256: string;
}

interface Watch {
  signal: AbortSignal;
  /** `trouble` is why it is waiting to try again. */
  onProgress(received: number, trouble?: string): void;
}

export async function digestOf(source: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<Digest> {
  const hash = createHash('sha256');
  let bytes = 0;
  for await (const piece of source) {
    hash.update(piece);
    bytes += piece.length;
  }
  return { bytes, sha256: hash.digest('hex') };
}

/** `fetch` says only "fetch failed", and keeps the reason apart. */
export const describeFetchError = (error: unknown): string => describeError((error as Error).cause ?? error);

/** The bytes as the server stores them, or offsets would mean nothing. Throws OperatorError if trying again is no use. */
export async function fetchFrom(url: string, offset: number, signal?: AbortSignal): Promise<Response> {
  const headers = { 'accept-encoding': 'identity', ...(offset > 0 && { range: `bytes=${offset}-` }) };
  const response = await fetch(url, { headers, signal });
  if (response.ok) return response;
  await response.body?.cancel();
  const passing = response.status >= 500 || PASSING_STATUSES.includes(response.status);
  throw new (passing ? Error : OperatorError)(`the server answered ${response.status}`);
}

/** Fetches a file of known content, and goes on from whatever part of it is on disk. */
export class Download {
  readonly #wanted: Digest & { url: string };
  readonly #watch: Watch;
  #received = 0;
  #freshStarts = 0;

  constructor(wanted: Digest & { url: string }, watch: Watch) {
    this.#wanted = wanted;
    this.#watch = watch;
  }

  /** It outlasts any outage. Rejects if the server refuses, the content is wrong, or the signal aborts. */
  async to(path: string): Promise<void> {
    const file = await open(path, 'a', OWNER_ONLY);
    const isWhole = async (): Promise<boolean> => {
      await this.#complete(file);
      return (await digestOf(createReadStream(path))).sha256 === this.#wanted.sha256;
    };
    try {
      const { size: leftOver } = await file.stat();
      if (await isWhole()) return;
      // A power cut may have spoiled the end of what an earlier run fetched.
      await file.truncate();
      if (leftOver === 0 || !(await isWhole()))
        throw new OperatorError('the file at the URL is not the one that was signed for');
    } finally {
      await file.close();
    }
  }

  async #complete(file: FileHandle): Promise<void> {
    const { signal, onProgress } = this.#watch;
    for (let failures = 0; ; ) {
      const before = (await file.stat()).size;
      this.#received = before;
      if (before >= this.#wanted.bytes) return;
      try {
        return await this.#fetchRest(file);
      } catch (error) {
        if (signal.aborted || error instanceof OperatorError || DISK_FAULTS.includes(errorCode(error) ?? ''))
          throw error;
        failures = this.#received > before ? 1 : failures + 1;
        onProgress(this.#received, describeFetchError(error));
        await sleep(backoffDelay(BACKOFF, failures), undefined, { signal });
      }
    }
  }

  async #fetchRest(file: FileHandle): Promise<void> {
    const { url, bytes } = this.#wanted;
    const stalled = new AbortController();
    const timer = setTimeout(() => stalled.abort(new Error('the server sent nothing for a minute')), STALLED_AFTER_MS);
    try {
      const response = await fetchFrom(url, this.#received, AbortSignal.any([this.#watch.signal, stalled.signal]));
      if (this.#received > 0 && response.status !== 206) {
        if (++this.#freshStarts > MAX_FRESH_STARTS)
          throw new OperatorError('the download keeps breaking, and the server cannot resume it');
        await file.truncate();
        this.#received = 0;
      }
      for await (const piece of response.body ?? []) {
        timer.refresh();
        if (this.#received + piece.length > bytes) return;
        await file.appendFile(piece);
        this.#received += piece.length;
        this.#watch.onProgress(this.#received);
      }
      // With no stated length, a broken connection looks like the end.
      if (this.#received < bytes && !response.headers.has('content-length')) throw new Error('the download broke off');
    } finally {
      clearTimeout(timer);
      stalled.abort();
    }
  }
}
