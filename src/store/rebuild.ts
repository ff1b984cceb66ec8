import { rm } from 'node:fs/promises';
import type { Inspection } from './inspection.ts';
import { findGeneration } from './journal.ts';
import { GENERATION_KEY, HEADER_PREFIX, isEntryKey, isLogKey, PARITY_KEY, REPAIR_KEY } from './keys.ts';
import { commit, openDatabase } from './lmdb.ts';
import { isHeaderAt, isSoundEntryKey } from './log-records.ts';
import { isMirroredExactly } from './mirror.ts';
import type { Key, KeyChange } from './overlay.ts';
import { withChecksum, withoutChecksum } from './records.ts';
import type { RecordCheck } from './repair/check.ts';
import { Salvage, writeDatabase } from './repair/salvage.ts';
import { encodeReport, type RepairReport } from './repair-report.ts';

const isIntact: RecordCheck = (key, read) => {
  const stored = !isEntryKey(key) || isSoundEntryKey(key) ? read() : undefined;
  return stored !== undefined && withoutChecksum(stored) !== undefined;
};

/** What a damaged store.mdb still holds. */
export class Remains {
  readonly #path: string;
  readonly #salvage: Salvage;
  readonly #inspection: Inspection;

  static use<T>(path: string, inspection: Inspection, use: (remains: Remains) => Promise<T>): Promise<T> {
    return Salvage.use(path, isIntact, (salvage) => use(new Remains(path, salvage, inspection)));
  }

  private constructor(path: string, salvage: Salvage, inspection: Inspection) {
    this.#path = path;
    this.#salvage = salvage;
    this.#inspection = inspection;
  }

  measure(): Promise<number> {
    return this.#salvage.measure();
  }

  /** Tables and bookkeeping without the logs, which is little enough to keep in memory. */
  async withoutLogs(): Promise<KeyChange[]> {
    const kept: KeyChange[] = [];
    for await (const record of this.#records()) {
      if (!isLogKey(record.key)) kept.push(record);
    }
    return kept;
  }

  /** Writes a sound store with an unfinished report in it, so that a power cut cannot make it pass for a whole one. */
  async writeTo(target: string, report: RepairReport, hadParity: boolean): Promise<void> {
    const kept = await writeDatabase(target, this.#records());
    const { entries } = this.#salvage;
    const database = openDatabase(target, false);
    try {
      // The parity is made anew, so its loss is none.
      const remade = Number(hadParity && !database.doesExist(PARITY_KEY));
      const lost = entries === undefined ? undefined : Math.max(0, entries - kept - remade);
      await commit(database, [
        { key: PARITY_KEY, value: undefined },
        { key: REPAIR_KEY, value: encodeReport({ ...report, lost }) },
      ]);
    } finally {
      await database.close();
      await rm(`${target}-lock`, { force: true });
    }
  }

  async *#records(): AsyncGenerator<KeyChange> {
    const correct = await this.#keyCorrection();
    let hasGeneration = false;
    for await (const record of this.#salvage.records()) {
      const key = correct(record.key);
      // An old copy could bring back a login that was removed.
      if (record.possiblyOld && isMirroredExactly(key)) continue;
      if (key.startsWith(HEADER_PREFIX) && !isHeaderAt(key, withoutChecksum(record.value) as Buffer)) continue;
      hasGeneration ||= key === GENERATION_KEY;
      yield { key, value: record.value };
    }
    const generation = hasGeneration ? undefined : await findGeneration(this.#path, this.#salvage.transaction);
    if (generation) yield { key: GENERATION_KEY, value: withChecksum(generation) };
  }

  /** A damaged key may now equal another. It is the first of the two if its true form sorts before them. */
  async #keyCorrection(): Promise<(key: Key) => Key> {
    const { correctKey } = this.#inspection;
    if (!correctKey) return (key) => key;
    const matches: Key[] = [];
    for await (const { key } of this.#salvage.records()) if (correctKey(key)) matches.push(key);
    const [damaged] = matches;
    if (damaged === undefined) return (key) => key;
    const corrected = correctKey(damaged) as Key;
    let toSkip = corrected < damaged ? 0 : matches.length - 1;
    return (key) => (key === damaged && toSkip-- === 0 ? corrected : key);
  }
}
