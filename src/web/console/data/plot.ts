import { useMemo } from 'preact/hooks';
import type { TopicStore } from './topic-store.ts';
import { Trace, type TraceName } from './trace.ts';

export const DEFAULT_TILE_SPAN_MS = 6 * 3_600_000;
const SHORTEST_SPAN_MS = 60_000;
const MAX_BUCKETS = 800;
const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const STEPS = [
  ...[1, 10, 100, 250, 500],
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12, 24].map((count) => count * HOUR),
].sort((a, b) => a - b);

/** So long before the present, or a fixed stretch. Times are the gateway's. */
export type Range = number | { since: number; until: number };

export interface Plot {
  traces: Trace[];
  since: number;
  until: number;
  /** The gateway has yet to answer for this range. */
  loading: boolean;
}

/** Follows these series. A range that ends at the present starts no earlier than their readings do. */
export function usePlot(store: TopicStore, series: readonly TraceName[], chosen: Range): Plot {
  const names = JSON.stringify(series.map(({ subject, field }) => [subject, field]));
  const traces = useMemo(() => series.map((one) => new Trace(store, one)), [store, names]);
  const now = Math.round(Date.now() + store.clockLead);
  const range = JSON.stringify(chosen);
  const asked = typeof chosen === 'number' ? { since: now - chosen, until: undefined } : chosen;
  const { until = now } = asked;
  const start = Math.min(now - SHORTEST_SPAN_MS, ...traces.map((trace) => trace.start(range)));
  const since = asked.until === undefined ? Math.max(asked.since, start) : asked.since;
  const step = STEPS.find((one) => one * MAX_BUCKETS >= until - since) ?? 7 * 24 * HOUR;
  for (const trace of traces) trace.follow({ ...asked, step, range });
  return { traces, since, until, loading: !traces.every((trace) => trace.isAnswered(range)) };
}
