import { chmod, rm } from 'node:fs/promises';
import { ignore } from '../core/waiting.ts';
import { Journal } from './journal.ts';
import { commit, type Database, openDatabase } from './lmdb.ts';
import { type Change, Overlay } from './overlay.ts';
import { type Records, seal, unseal } from './records.ts';

/** Holds the mark of the journal's lap. A store that was closed cleanly has none. */
const MARK_KEY = 'journal';
/** Bounds the overlay's heap, and how long a fold keeps the thread. Its bytes are bounded by the journal's. */
const MAX_OVERLAY_KEYS = 4000;
/** Each key may cost LMDB a fresh page, and on a full disk only the ballast has any. */
const KEYS_PER_SMALL_STEP = 100;

/**
 * LMDB behind its journal. A small commit goes to the journal and the overlay. Any other is a fold: the overlay, the
 * commit and a new mark go to LMDB in one transaction, which ends the journal's lap.
 */
export class JournaledDatabase {
  readonly #records: Records;
  readonly #journal: Journal;
  #mark: Buffer | undefined;
  #copying: Promise<unknown> = Promise.resolve();

  constructor(path: string, records: Records) {
    this.#records = records;
    this.#journal = new Journal(path);
  }

  /** Reads in what a crash left in the journal. Resolves to the journal's damage, if it has any. */
  async replay(): Promise<string | undefined> {
    this.#mark = this.#records.get(MARK_KEY);
    if (!this.#mark) return undefined;
    const { changes, damage } = await this.#journal.replay(this.#mark);
    for (const change of changes) this.#records.overlay.add(change);
    return damage;
  }

  /** Stores all of the changes or none, and resolves after the flush. */
  async write(changes: readonly Change[]): Promise<void> {
    const { overlay } = this.#records;
    const journaled =
      overlay.changes.length + changes.length <= MAX_OVERLAY_KEYS && (await this.#journal.append(changes));
    if (!journaled) return this.#fold(changes, await this.#journal.nextMark());
    for (const change of journaled) overlay.add(change);
  }

  /** As `write`, for a full disk: it leaves the journal out, which would take what LMDB then has no room for. */
  writeDirectly(changes: readonly Change[]): Promise<void> {
    return this.#fold(changes, undefined);
  }

  /** Stores the overlay in steps that reuse each other's pages. A crash between two replays the same values again. */
  async foldInSmallSteps(): Promise<void> {
    const { changes } = this.#records.overlay;
    for (let at = 0; at < changes.length; at += KEYS_PER_SMALL_STEP) {
      await this.#commit(changes.slice(at, at + KEYS_PER_SMALL_STEP));
    }
    await this.#commit([{ key: MARK_KEY, value: undefined }]);
    this.#endLap(undefined);
  }

  /** Writes a compact, consistent copy that needs no journal. It writes nothing to the store. */
  copyTo(path: string): Promise<void> {
    const copied = this.#copy(path);
    this.#copying = Promise.allSettled([this.#copying, copied]);
    return copied;
  }

  /** Leaves the store in one file. */
  async foldForGood(): Promise<void> {
    if (this.#mark) await this.#fold([], undefined);
    await this.#journal.remove();
  }

  /** One process cannot have the file open twice. `next` is called before anything else can read. */
  async close(next?: () => Database): Promise<void> {
    await this.#journal.close();
    await this.#copying;
    const { database } = this.#records;
    this.#records.view(undefined);
    await database?.close();
    if (next) this.#records.view(next());
    else this.#records.overlay = new Overlay();
  }

  async #fold(changes: readonly Change[], mark: Buffer | undefined): Promise<void> {
    this.#journal.setLap(undefined);
    const marking = { key: MARK_KEY, value: mark && seal(mark) };
    await this.#commit([...this.#records.overlay.changes, ...changes, marking]);
    this.#endLap(mark);
  }

  #endLap(nextMark: Buffer | undefined): void {
    this.#records.overlay = new Overlay();
    this.#mark = nextMark;
    this.#journal.setLap(nextMark);
  }

  async #commit(changes: readonly Change[]): Promise<void> {
    const database = this.#records.database as Database;
    await commit(database, changes);
    this.#records.view(database);
  }

  async #copy(path: string): Promise<void> {
    const { database, overlay } = this.#records;
    const mark = this.#mark;
    await (database as Database).backup(path, true);
    await chmod(path, 0o600);
    const copy = openDatabase(path, false);
    try {
      // With another mark, a fold came first and the copy has all of that lap.
      const copiedMark = unseal(copy.get(MARK_KEY) ?? Buffer.alloc(0));
      const missing = mark && copiedMark?.equals(mark) ? overlay.changes : [];
      await commit(copy, [...missing, { key: MARK_KEY, value: undefined }]);
    } finally {
      await copy.close();
      await rm(`${path}-lock`).catch(ignore);
    }
  }
}
