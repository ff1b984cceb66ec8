import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../../test/support/wait.ts';
import type { Bench } from './bench.ts';
import { cpuSeconds, megabytes } from './processes.ts';
import type { Publisher } from './publisher.ts';
import type { Readers } from './readers.ts';

const STRAGGLER_MS = 1000;

/** A server under test, with ways to feed it and to read from it. */
export interface Subject {
  name: string;
  pid: number;
  publisher(): Promise<Publisher>;
  readers(count: number): Promise<Readers>;
}

export interface Trial {
  /** Every reader got every message. */
  complete: boolean;
  perSecond: number;
  p50: number;
  p99: number;
  /** The server's share of one core. */
  cpu: number;
  /** The load's, on the other core. */
  loadCpu: number;
  /** The server's resident memory at the end. */
  megabytes: number;
}

/** One run on fresh connections: at a fixed rate, or as fast as the server acknowledges. */
export async function trial(
  subject: Subject,
  readerCount: number,
  rate: number | 'flood',
  seconds: number,
  stragglerMs = STRAGGLER_MS,
): Promise<Trial> {
  const readers = await subject.readers(readerCount);
  const publisher = await subject.publisher();
  await sleep(100);
  readers.reset();
  const cpuBefore = cpuSeconds(subject.pid);
  const loadBefore = cpuSeconds(process.pid);
  const start = performance.now();
  const due = await (rate === 'flood' ? publisher.flood(seconds) : publisher.paced(rate, seconds));
  const patience = performance.now() + stragglerMs;
  while (!readers.have(due) && performance.now() < patience) await sleep(5);
  const elapsed = Math.max(seconds, (performance.now() - start) / 1000);
  // Not `elapsed`, which for a server that lost a message includes the wait for it.
  const { messages = 0, lastAt = start } = readers.all[0] ?? {};
  const result = {
    complete: readers.have(due),
    perSecond: messages / Math.max(seconds, (lastAt - start) / 1000),
    p50: readers.latencies.percentile(50),
    p99: readers.latencies.percentile(99),
    cpu: (cpuSeconds(subject.pid) - cpuBefore) / elapsed,
    loadCpu: (cpuSeconds(process.pid) - loadBefore) / elapsed,
    megabytes: megabytes(subject.pid),
  };
  publisher.close();
  readers.close();
  await untilIdle(subject.pid);
  return result;
}

/** Waits, for 10 s at most, until a server has worked off what it was left with. */
export async function untilIdle(pid: number): Promise<void> {
  for (let round = 0, before = -1; round < 100 && cpuSeconds(pid) - before > 0.01; round++) {
    before = cpuSeconds(pid);
    await sleep(100);
  }
}

/** The highest rate that holds, to within 6%: it moves from `from` by quarters and then bisects. 0 if none does. */
export async function highestRate(from: number, holds: (rate: number) => Promise<boolean>): Promise<number> {
  let good = 0;
  let bad = Number.POSITIVE_INFINITY;
  for (let rate = from; bad > good * 1.06 && bad > from / 16; ) {
    if (await holds(rate)) good = rate;
    else bad = rate;
    rate = Math.round(Number.isFinite(bad) ? (good ? (good + bad) / 2 : bad / 1.25) : good * 1.25);
  }
  return good;
}

export const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] as number;

/** Measures each server in every round, since the machine's speed drifts from second to second. Gives each one's results. */
export async function inTurns<Server, Result>(
  servers: readonly Server[],
  rounds: number,
  measure: (server: Server) => Promise<Result>,
): Promise<Result[][]> {
  const results = servers.map((): Result[] => []);
  for (let round = 0; round < rounds; round++)
    for (const [index, server] of servers.entries()) results[index]?.push(await measure(server));
  return results;
}

/** A gateway runs for months, so each server gets a second of traffic before it is timed. */
export async function warm<S extends Subject>(starting: S | Promise<S>): Promise<S> {
  const subject = await starting;
  await trial(subject, 5, 10_000, 1);
  return subject;
}

/** Reports the highest rate at which each reader gets every message with a p99 of 50 ms. `from` is a guess at it. */
export async function fanOutLimit(
  bench: Bench,
  subject: Subject,
  from: number,
  { readers = 500 } = {},
): Promise<number> {
  await trial(subject, readers, from, 1, 100);
  let best: Trial | undefined;
  const holds = async (tried: number): Promise<boolean> => {
    const result = await trial(subject, readers, tried, (bench.seconds * 2) / 3, 100);
    if (!result.complete || result.p99 > 50) return false;
    best = result;
    return true;
  };
  // A bisection never recovers from one pause of the machine, so each rate gets a second try.
  const rate = await highestRate(from, async (tried) => (await holds(tried)) || holds(tried));
  bench.report(`${subject.name}, ${readers} readers, no loss and p99 ≤ 50 ms`, rate, 'msg/s');
  if (!best) return rate;
  bench.report(`  share of a core; the load takes ${best.loadCpu.toFixed(2)} of its own`, best.cpu, '');
  bench.report('  resident memory', best.megabytes, 'MB');
  return rate;
}

/** Messages a second that reach one reader, counted by the bytes that the first one took. */
export async function largeFlood(subject: Subject, bytes: number, seconds: number): Promise<number> {
  const readers = await subject.readers(1);
  const publisher = await subject.publisher();
  const received = (): number => readers.all[0]?.bytes ?? 0;
  await publisher.flood(1, 1);
  await waitFor(() => received() > bytes / 2);
  await sleep(20);
  const [each, start] = [received(), performance.now()];
  await publisher.flood(seconds);
  const perSecond = ((received() / each - 1) * 1000) / (performance.now() - start);
  publisher.close();
  readers.close();
  return perSecond;
}
