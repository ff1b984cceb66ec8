import { join } from 'node:path';
import pino from 'pino';
import type { Archive } from '../../src/features/history/archive.ts';
import { openArchive } from '../../src/features/history/opening.ts';
import { StoredSeries } from '../../src/features/history/queries.ts';
import { CARRIED } from '../../src/features/history/rows.ts';
import { END_OF_TIME } from '../../src/readings/series.ts';
import type { GatewayProcess } from '../support/gateway.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';

export const ALL = { since: 0, end: END_OF_TIME };
export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

export async function open(path = join(scratchDir(), 'history.mdb')) {
  const archive = await openArchive(path, pino({ level: 'silent' }));
  cleanUp(() => archive.close());
  return archive;
}

export const sourceOf = (archive: Archive, subject: string) =>
  new StoredSeries(archive, archive.catalog.findOrAdd(subject, '$'));

export function add(archive: Archive, subject: string, readings, origin = CARRIED) {
  const series = archive.catalog.findOrAdd(subject, '$');
  for (const [time, value] of readings) archive.add(series, time, value, origin);
}

export async function read(archive: Archive, subject: string, span = ALL) {
  const all = [];
  for await (const { times, values } of sourceOf(archive, subject).readings(span)) {
    for (const [index, time] of times.entries()) all.push([time, values[index]]);
  }
  return all;
}

/** A reading each 10 s with a little jitter, the same on every run. */
export const sensor = (count: number, start: number, seed = 0) =>
  Array.from({ length: count }, (_, n) => [
    start + n * 10_000 + ((n * n * 7919 + seed) % 41),
    Math.round(200 + 50 * Math.sin(n / 1375 + seed) + ((n * n) % 3)) / 10,
  ]);

export const readingsOf = (gateway: GatewayProcess, query: Record<string, string | number>) =>
  gateway.adminJson(`/api/v1/readings?${new URLSearchParams(query as Record<string, string>)}`);

export const valuesOf = async (gateway: GatewayProcess, subject: string, field = '$') =>
  (await readingsOf(gateway, { subject, field })).readings.map(([, value]) => value);

export const importInto = (gateway: GatewayProcess, subject: string, readings, field = '$') =>
  gateway.adminJson('/history/import', { json: { series: [{ subject, field, readings }] } });
