import { REPAIR_KEY } from './keys.ts';
import { type Records, withChecksum } from './records.ts';

const MAX_NAMED_LOGS = 5;

export interface RepairReport {
  cause: string;
  /** The name under which the damaged file is kept in the state folder, if it was set aside. */
  file: string | undefined;
  /** How many records are gone, messages included. Not always known. */
  lost: number | undefined;
  /** Lost messages by log, as far as the logs' headers tell. Absent until the records have been reconciled. */
  lostMessages?: Record<string, number>;
}

export const encodeReport = (report: RepairReport): Buffer => withChecksum(Buffer.from(JSON.stringify(report)));

export function storedReport(records: Records): RepairReport | undefined {
  const stored = records.get(REPAIR_KEY);
  return stored && JSON.parse(stored.toString());
}

export function describeLoss({ lost, lostMessages = {} }: RepairReport): string {
  const logs = Object.entries(lostMessages).sort(([, a], [, b]) => b - a);
  const named = logs.slice(0, MAX_NAMED_LOGS).map(([name, count]) => `${count} in ${name}`);
  if (lost === 0 && logs.length === 0) return 'nothing was lost';
  const total = Math.max(
    lost ?? 0,
    logs.reduce((sum, [, count]) => sum + count, 0),
  );
  const records =
    lost === undefined ? 'records may be lost' : total === 1 ? '1 record was lost' : `${total} records were lost`;
  return named.length > 0 ? `${records} (messages: ${named.join(', ')})` : records;
}
