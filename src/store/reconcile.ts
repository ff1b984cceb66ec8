import { REPAIR_KEY } from './keys.ts';
import { LogRecords, storedLogNames } from './log-records.ts';
import { isMirroredExactly, type MirrorContents } from './mirror.ts';
import type { Key } from './overlay.ts';
import { type Records, withChecksum } from './records.ts';
import { encodeReport, type RepairReport } from './repair-report.ts';

/** Returns the keys of the missing records that it brought back. */
export function restoreFromMirror(records: Records, { changes, mayBeOld }: MirrorContents): Set<Key> {
  const restored = new Set<Key>();
  for (const change of changes) {
    const missing = change.value !== undefined && records.get(change.key) === undefined;
    if (missing) restored.add(change.key);
    // A lost commit leaves the store with an older value, such as a password that has since been changed.
    if (missing || (isMirroredExactly(change.key) && !mayBeOld)) records.overlay.add(change);
  }
  return restored;
}

/** Makes a log's header agree with the entries that are left. Returns how many are known to be lost. */
function recount(records: Records, name: string, restored: Set<Key>): number {
  const log = new LogRecords(name, records);
  const before = log.header();
  // A header from the mirror may be an hour old, so entries past its end are genuine.
  const isCurrent = !restored.has(log.headerKey);
  const header = { ...before, count: 0, bytes: 0 };
  const strays: number[] = [];
  for (const { sequence, size } of log.sizes(0, Number.POSITIVE_INFINITY)) {
    if (sequence < (before.swept ?? 0) || (isCurrent && sequence >= before.end)) strays.push(sequence);
    else {
      header.count++;
      header.bytes += size;
      header.end = Math.max(header.end, sequence + 1);
    }
  }
  for (const sequence of strays) records.overlay.add({ key: log.key(sequence), value: undefined });
  records.overlay.add({ key: log.headerKey, value: withChecksum(Buffer.from(JSON.stringify(header))) });
  return isCurrent ? Math.max(0, before.count - header.count) : 0;
}

/**
 * After damage, makes the records that are left agree with each other, and finishes the report. The changes go to the
 * overlay, so they hold on a read-only disk too, and the next checkpoint stores them together.
 */
export function reconcile(records: Records, mirror: MirrorContents, report: RepairReport): RepairReport {
  const restored = restoreFromMirror(records, mirror);
  const lostMessages: Record<string, number> = {};
  for (const name of storedLogNames(records)) {
    const lost = recount(records, name, restored);
    if (lost > 0) lostMessages[name] = lost;
  }
  const lost = report.lost === undefined ? undefined : Math.max(0, report.lost - restored.size);
  const finished = { ...report, lost, lostMessages };
  records.overlay.add({ key: REPAIR_KEY, value: encodeReport(finished) });
  return finished;
}
