import type { DurableLog } from './durable-log.ts';
import type { LogRecord } from './log-records.ts';
import type { SequenceRange } from './time-sequence.ts';

const READ_COUNT = 128;
const READ_BYTES = 256 << 10;

/** The entries of logs that share one run of sequence numbers, in order. It holds no read open between steps. */
export function* mergeLogs(logs: readonly DurableLog[], from: number): Generator<LogRecord> {
  // One entry each to begin with: most logs of many contribute nothing to a page.
  let cursors = logs.map((log) => ({ log, ahead: log.read(from, 1) }));
  for (;;) {
    cursors = cursors.filter(({ ahead }) => ahead.length > 0);
    if (cursors.length === 0) return;
    const first = cursors.reduce((a, b) =>
      (a.ahead[0] as LogRecord).sequence < (b.ahead[0] as LogRecord).sequence ? a : b,
    );
    const entry = first.ahead.shift() as LogRecord;
    yield entry;
    if (first.ahead.length === 0) first.ahead = first.log.read(entry.sequence + 1, READ_COUNT, READ_BYTES);
  }
}

/**
 * Where to start `mergeLogs` so that it leaves out the first `offset` entries of a range. `unskipped` is by how many the
 * range fell short. Keys are walked natively and from the nearer end, with the fullest log giving each pivot.
 */
export function skipEntries(
  logs: readonly DurableLog[],
  [from, before]: SequenceRange,
  offset: number,
): { from: number; unskipped: number } {
  if (offset === 0) return { from, unskipped: 0 };
  const sum = (counts: readonly number[]): number => counts.reduce((total, count) => total + count, 0);
  let [low, high, remaining] = [from, before, offset];
  let counts = logs.map((log) => log.countBetween(low, high));
  if (sum(counts) <= offset) return { from: before, unskipped: offset - sum(counts) };

  for (let most = Math.max(...counts); remaining > 0 && most > 1; most = Math.max(...counts)) {
    const fullest = counts.indexOf(most);
    const index = Math.min(Math.max(1, Math.floor((most * remaining) / sum(counts))), most - 1);
    const nearStart = index <= most / 2;
    const pivot = logs[fullest]?.sequenceAt(low, high, nearStart ? index : index - most) as number;
    const below = logs.map((log, at) => {
      if (at === fullest) return index;
      return nearStart ? log.countBetween(low, pivot) : (counts[at] as number) - log.countBetween(pivot, high);
    });
    if (sum(below) > remaining) {
      [high, counts] = [pivot, below];
    } else {
      [low, remaining] = [pivot, remaining - sum(below)];
      counts = counts.map((count, at) => count - (below[at] as number));
    }
  }
  const left = logs.flatMap((log) => log.sequenceAt(low, high, 0) ?? []).sort((a, b) => a - b);
  return { from: left[remaining] ?? high, unskipped: 0 };
}
