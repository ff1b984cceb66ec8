import { createHash } from 'node:crypto';
import { type Committer, type Participant, refuse, type Writes } from './committer.ts';
import { rowPrefixOf } from './keys.ts';
import type { Key } from './overlay.ts';
import { keyOf, type Records, startingWith } from './records.ts';

/** LMDB keys end at 1,978 bytes, and a topic or client id may be 65,535. A character is at most three bytes. */
const MAX_PLAIN_KEY = 500;

export interface Codec<T> {
  encode(value: T): Buffer;
  decode(bytes: Buffer): T;
}

export function jsonCodec<T>(): Codec<T> {
  return { encode: (value) => Buffer.from(JSON.stringify(value)), decode: (bytes) => JSON.parse(bytes.toString()) };
}

/** Values by key. Reads see only what is flushed, and writes to one key between flushes cost one write. */
export class Table<T> implements Participant {
  readonly #prefix: string;
  readonly #codec: Codec<T>;
  readonly #records: Records;
  readonly #committer: Committer;
  #changes = new Map<string, Buffer | undefined>();

  constructor(name: string, codec: Codec<T>, records: Records, committer: Committer) {
    this.#prefix = rowPrefixOf(name);
    this.#codec = codec;
    this.#records = records;
    this.#committer = committer;
  }

  get(key: string): T | undefined {
    const bytes = this.#records.get(this.#storedKey(key));
    return bytes && this.#codec.decode(bytes);
  }

  /** In key order. A prefix is at most 500 characters. */
  *values(keyPrefix = ''): Generator<T> {
    for (const value of this.#records.values(startingWith(this.#prefix + keyPrefix))) yield this.#codec.decode(value);
  }

  /** A `patient` write waits up to a second to be batched, unless another write or `hurry` brings the flush sooner. */
  put(key: string, value: T, patient = false): Promise<void> {
    const bytes = this.#codec.encode(value);
    // Replacing a value takes no more room, so positions can still be saved on a full disk.
    const refusal = this.#committer.disk.refusal(0) ?? this.#refusalToGrow(key, bytes.length);
    if (refusal) return refuse(refusal);
    this.#changes.set(key, bytes);
    return this.#committer.enlist(this, bytes.length, patient);
  }

  remove(key: string): Promise<void> {
    this.#changes.set(key, undefined);
    return this.#committer.enlist(this, 0);
  }

  stage(writes: Writes): () => void {
    for (const [key, bytes] of this.#changes) {
      const storedKey = this.#storedKey(key);
      const size = bytes ? undefined : this.#records.size(storedKey);
      if (bytes) writes.put(storedKey, bytes);
      else if (size !== undefined) writes.remove(storedKey, size);
    }
    this.#changes = new Map();
    return () => {};
  }

  #refusalToGrow(key: string, bytes: number): string | undefined {
    const refusal = this.#committer.disk.refusal(bytes);
    return refusal && (this.#records.size(this.#storedKey(key)) ?? 0) * 2 < bytes ? refusal : undefined;
  }

  #storedKey(key: string): Key {
    if (key.length <= MAX_PLAIN_KEY) return keyOf(this.#prefix + key);
    return keyOf(this.#prefix + key.slice(0, MAX_PLAIN_KEY) + createHash('sha256').update(key).digest('base64'));
  }
}
