import type { Logger } from 'pino';
import { formatBytes } from '../core/display.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { type Inspection, inspectStore } from './inspection.ts';
import type { JournaledDatabase } from './journaled-database.ts';
import { isLogKey } from './keys.ts';
import { openDatabase } from './lmdb.ts';
import type { Mirror, MirrorContents } from './mirror.ts';
import type { Remains } from './rebuild.ts';
import { reconcile, restoreFromMirror } from './reconcile.ts';
import type { Records } from './records.ts';
import { describeLoss, type RepairReport, storedReport } from './repair-report.ts';
import type { StoreFiles } from './store-files.ts';

export const FORMAT_VERSION = 2;
/** A rebuilt file may pack its pages less tightly, and needs branch pages and a journal too. */
const REBUILD_MARGIN = 1.2;
const REBUILD_SPARE_BYTES = 512 << 10;

/** A store that is too damaged to open, on a disk where it cannot be rebuilt now. Its tables are served from memory. */
export class CannotRepairError extends Error {
  /** The free space on a writable disk with which a repair would start. */
  readonly neededBytes: number;

  constructor(damage: string, obstacle: string, neededBytes: number) {
    super(`it is damaged (${damage}), and its repair ${obstacle}`);
    this.neededBytes = neededBytes;
  }
}

interface Parts {
  files: StoreFiles;
  records: Records;
  database: JournaledDatabase;
  mirror: Mirror;
  log: Logger;
}

export interface Opened {
  readOnly: boolean;
  /** The last repair, from this start or an earlier one. */
  report: RepairReport | undefined;
  /** Whether the overlay holds a repair that is yet to be stored. */
  repaired: boolean;
  mirrorDamaged: boolean;
}

const NO_MIRROR: MirrorContents = { changes: [], damaged: false, mayBeOld: false };

/** Checks the store, rebuilds it if it is damaged, opens it and replays its journal. Each step is safe to interrupt. */
export async function openStoreFiles(parts: Parts): Promise<Opened> {
  const { files, records, database, log } = parts;
  const readOnly = files.prepare();
  const inspection = files.exists ? await inspectStore(files.path, files.needsThoroughCheck()) : undefined;
  refuseNewerFormat(files.path, inspection?.format);
  // With no store.mdb, its owner has chosen to start afresh.
  const mirror = !inspection || inspection.changedElsewhere ? NO_MIRROR : await parts.mirror.read();

  let unfinished: RepairReport | undefined;
  if (inspection?.damage) {
    log.error({ cause: inspection.damage, file: files.path }, 'the store is damaged');
    const { Remains } = await import('./rebuild.ts');
    unfinished = await Remains.use(files.path, inspection, (remains) => rebuild(parts, remains, inspection, mirror));
  }

  records.view(openDatabase(files.path, readOnly));
  const journalDamage = await database.replay();
  let report = storedReport(records);
  if (report && !report.lostMessages) unfinished = report;
  // With no file to delete, a report could never be dismissed. Damage that remains is found again.
  if (!report?.file) report = undefined;
  if (journalDamage) {
    const cause = unfinished ? `${unfinished.cause}; ${journalDamage}` : journalDamage;
    unfinished = { cause, file: unfinished?.file ?? files.setJournalAside(), lost: undefined };
  }
  if (unfinished) {
    report = reconcile(records, mirror, unfinished);
    log.error({ cause: report.cause, file: report.file }, `the store was repaired: ${describeLoss(report)}`);
  }
  return { readOnly, report, repaired: unfinished !== undefined, mirrorDamaged: mirror.damaged };
}

function refuseNewerFormat(path: string, format = 0): void {
  if (format <= FORMAT_VERSION) return;
  throw new OperatorError(
    `${path} has format ${format}, and this edgebridge reads up to ${FORMAT_VERSION}: upgrade edgebridge, or restore an older backup`,
  );
}

/** Resolves to a report only if the file could not be rebuilt, and is safe to use as it is. */
async function rebuild(
  { files, records, database }: Parts,
  remains: Remains,
  inspection: Inspection,
  mirror: MirrorContents,
): Promise<RepairReport | undefined> {
  const cause = inspection.damage as string;
  const neededBytes = (await remains.measure()) * REBUILD_MARGIN + REBUILD_SPARE_BYTES;
  let obstacle = new CannotRepairError(
    cause,
    files.writable ? `needs ${formatBytes(neededBytes)} of free space` : 'needs a writable disk',
    neededBytes,
  );
  try {
    if (files.writable && files.makeRoom(neededBytes)) {
      const hadParity = mirror.changes.length > 0;
      await files.replaceWith((target, file) => remains.writeTo(target, { cause, file, lost: undefined }, hadParity));
      return undefined;
    }
  } catch (error) {
    obstacle = new CannotRepairError(cause, `failed: ${describeError(error)}`, Number.POSITIVE_INFINITY);
  }
  if (inspection.usable) return { cause, file: undefined, lost: undefined };
  for (const record of await remains.withoutLogs()) records.overlay.add(record);
  await database.replay();
  restoreFromMirror(records, mirror);
  for (const { key } of records.overlay.changes) if (isLogKey(key)) records.overlay.add({ key, value: undefined });
  throw obstacle;
}
