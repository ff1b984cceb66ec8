import { chmod, rm } from 'node:fs/promises';
import { ignore } from '../core/waiting.ts';
import { StoreJournal } from './journal.ts';
import { commitWithParity } from './key-parity.ts';
import { GENERATION_KEY, PARITY_KEY } from './keys.ts';
import { commit, type Database, lastTransaction, openDatabase } from './lmdb.ts';
import { type KeyChange, Overlay } from './overlay.ts';
import { type Records, withChecksum, withoutChecksum } from './records.ts';

/** Bounds the overlay's heap use, and how long a checkpoint blocks the event loop. */
const MAX_OVERLAY_KEYS = 4000;
/** Each key may cost LMDB a fresh page, and on a full disk only the ballast has any. */
const KEYS_PER_SMALL_STEP = 100;

/**
 * LMDB with a write-ahead journal. A small commit goes to the journal and the overlay. Any other causes a checkpoint:
 * the overlay, the commit and a new journal generation go to LMDB in one transaction.
 */
export class JournaledDatabase {
  readonly #records: Records;
  readonly #journal: StoreJournal;
  #generation: Buffer | undefined;
  #copying: Promise<unknown> = Promise.resolve();

  constructor(path: string, records: Records) {
    this.#records = records;
    this.#journal = new StoreJournal(path);
  }

  /** Reads in what a crash left in the journal. Resolves to the journal's damage, if it has any. */
  async replay(): Promise<string | undefined> {
    this.#generation = this.#records.get(GENERATION_KEY);
    if (!this.#generation) return undefined;
    const { changes, damage } = await this.#journal.replay(this.#generation);
    for (const change of changes) this.#records.overlay.add(change);
    return damage;
  }

  /** Stores all of the changes or none, and resolves after the flush. */
  async write(changes: readonly KeyChange[]): Promise<void> {
    const { overlay } = this.#records;
    const journaled =
      overlay.changes.length + changes.length <= MAX_OVERLAY_KEYS && (await this.#journal.append(changes));
    if (!journaled) {
      const generation = await this.#journal.newGeneration(lastTransaction(this.#records.database as Database) + 1);
      return this.#checkpoint(changes, generation);
    }
    for (const change of journaled) overlay.add(change);
  }

  /** As `write`, for a full disk. It skips the journal, which would accept changes that LMDB has no room for. */
  writeDirectly(changes: readonly KeyChange[]): Promise<void> {
    return this.#checkpoint(changes, undefined);
  }

  /** Stores the overlay in steps that reuse each other's pages. A crash between two replays the same values again. */
  async checkpointInSmallSteps(): Promise<void> {
    const { changes } = this.#records.overlay;
    for (let at = 0; at < changes.length; at += KEYS_PER_SMALL_STEP) {
      // Between steps, the logs do not match their headers. With no parity, the next start does not expect them to.
      await this.#commit(
        [...changes.slice(at, at + KEYS_PER_SMALL_STEP), { key: PARITY_KEY, value: undefined }],
        commit,
      );
    }
    await this.#commit([{ key: GENERATION_KEY, value: undefined }]);
    this.#startGeneration(undefined);
  }

  /** Writes a compact, consistent copy that needs no journal. It writes nothing to the store. */
  copyTo(path: string): Promise<void> {
    const copied = this.#copy(path);
    this.#copying = Promise.allSettled([this.#copying, copied]);
    return copied;
  }

  /** Leaves the store in one file. */
  async checkpointAndRemoveJournal(): Promise<void> {
    if (this.#generation) await this.#checkpoint([], undefined);
    await this.#journal.remove();
  }

  /** `next` reopens the file, which a process cannot have open twice. No read runs between the two. */
  async close(next?: () => Database): Promise<void> {
    await this.#journal.close();
    await this.#copying;
    const { database } = this.#records;
    this.#records.view(undefined);
    await database?.close();
    if (next) this.#records.view(next());
    else this.#records.overlay = new Overlay();
  }

  async #checkpoint(changes: readonly KeyChange[], generation: Buffer | undefined): Promise<void> {
    this.#journal.startGeneration(undefined);
    const stamp = { key: GENERATION_KEY, value: generation && withChecksum(generation) };
    await this.#commit([...this.#records.overlay.changes, ...changes, stamp]);
    this.#startGeneration(generation);
  }

  #startGeneration(generation: Buffer | undefined): void {
    this.#records.overlay = new Overlay();
    this.#generation = generation;
    this.#journal.startGeneration(generation);
  }

  async #commit(changes: readonly KeyChange[], write = commitWithParity): Promise<void> {
    const database = this.#records.database as Database;
    await write(database, changes);
    this.#records.view(database);
  }

  async #copy(path: string): Promise<void> {
    const { database, overlay } = this.#records;
    const generation = this.#generation;
    await (database as Database).backup(path, true);
    await chmod(path, 0o600);
    const copy = openDatabase(path, false);
    try {
      // If the generation differs, a checkpoint ran first and the copy already has the overlay's changes.
      const copiedGeneration = withoutChecksum(copy.get(GENERATION_KEY) ?? Buffer.alloc(0));
      const missing = generation && copiedGeneration?.equals(generation) ? overlay.changes : [];
      await commitWithParity(copy, [...missing, { key: GENERATION_KEY, value: undefined }]);
    } finally {
      await copy.close();
      await rm(`${path}-lock`).catch(ignore);
    }
  }
}
