import { firstPassing } from '../core/search.ts';

/** One character for each byte, so that keys compare here as they do in LMDB. */
export type Key = string;

/** No value means a removal. */
export interface KeyChange {
  readonly key: Key;
  readonly value: Buffer | undefined;
}

/** What the journal holds and LMDB does not yet: the latest change to each key, in key order. */
export class Overlay {
  readonly changes: KeyChange[] = [];

  add(change: KeyChange): void {
    const index = this.#firstFrom(change.key);
    if (this.changes[index]?.key === change.key) this.changes[index] = change;
    else this.changes.splice(index, 0, change);
  }

  find(key: Key): KeyChange | undefined {
    const change = this.changes[this.#firstFrom(key)];
    return change?.key === key ? change : undefined;
  }

  between(start: Key, end: Key): KeyChange[] {
    return this.changes.slice(this.#firstFrom(start), this.#firstFrom(end));
  }

  #firstFrom(key: Key): number {
    return firstPassing(this.changes.length, (index) => (this.changes[index] as KeyChange).key >= key);
  }
}
