import type { DurableLog, LogEntry } from './durable-log.ts';

const READ_COUNT = 128;
const READ_BYTES = 256 << 10;

/** The entries of logs that share one run of sequence numbers, in order. It holds no read open between steps. */
export function* mergeLogs(logs: readonly DurableLog[], from: number): Generator<LogEntry> {
  // One entry each to begin with: most logs of many contribute nothing to a page.
  let cursors = logs.map((log) => ({ log, ahead: log.read(from, 1) }));
  for (;;) {
    cursors = cursors.filter(({ ahead }) => ahead.length > 0);
    if (cursors.length === 0) return;
    const first = cursors.reduce((a, b) =>
      (a.ahead[0] as LogEntry).sequence < (b.ahead[0] as LogEntry).sequence ? a : b,
    );
    const entry = first.ahead.shift() as LogEntry;
    yield entry;
    if (first.ahead.length === 0) first.ahead = first.log.read(entry.sequence + 1, READ_COUNT, READ_BYTES);
  }
}

/** The sequence number from which `mergeLogs` skips exactly `offset` entries, found by bisection. */
export function sequenceAtOffset(logs: readonly DurableLog[], offset: number): number {
  const filled = logs.filter((log) => log.count > 0);
  if (offset === 0) return 0;
  let low = Math.min(...filled.map((log) => log.read(0, 1)[0]?.sequence ?? log.end));
  let high = Math.max(0, ...filled.map((log) => log.end));
  let remaining = offset;
  while (remaining > 0 && high - low > 1) {
    const middle = low + Math.floor((high - low) / 2);
    const below = filled.reduce((total, log) => total + log.countBetween(low, middle), 0);
    if (below > remaining) {
      high = middle;
    } else {
      low = middle;
      remaining -= below;
    }
  }
  return remaining > 0 ? high : low;
}
