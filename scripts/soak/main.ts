// npm run soak [-- --minutes N --seed N]. It runs in a mount namespace of its own, for the small disk that it fills.
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import fc from 'fast-check';
import { ignore } from '../../src/core/waiting.ts';
import { waitFor } from '../../test/support/wait.ts';
import { megabytes } from '../bench/harness/processes.ts';
import { startDestinations } from './destinations.ts';
import { type Faults, reloads, restarts, surroundings } from './faults.ts';
import { Ledger } from './ledger.ts';
import { startSite } from './site.ts';
import { startSources } from './sources.ts';

const MEMORY_CAP_MB = 256;
/** A shorter run ends while the process is still warming up. */
const MINUTES_TO_JUDGE_MEMORY = 10;

const { values } = parseArgs({
  options: { minutes: { type: 'string', default: '20' }, seed: { type: 'string', default: '1' } },
});
const minutes = Number(values.minutes);
const site = await startSite();
const ledger = new Ledger();
const destinations = await startDestinations(site, ledger);
await waitFor(() => destinations.streams.every(({ response }) => response));
const stopSources = startSources(site, ledger);
const start = performance.now();
const progress = (): number => (performance.now() - start) / (minutes * 60_000);
const inflicted: Record<string, number> = {};
const samples: { at: number; memory: number; descriptors: number }[] = [];
const failures: string[] = [];

/** Goes through the faults in a seeded order, each once a round. */
async function inflict(faults: Faults, until: number, pause: number): Promise<void> {
  const names = Object.keys(faults);
  const round = fc.tuple(
    fc.shuffledSubarray(names, { minLength: names.length }),
    fc.array(fc.integer({ min: 500, max: 5000 }), { minLength: names.length }),
  );
  for (const [order, lengths] of fc.sample(fc.noBias(round), { seed: Number(values.seed), numRuns: minutes * 60 })) {
    for (const [index, name] of order.entries()) {
      if (progress() >= until) return;
      const length = lengths[index] as number;
      await faults[name]?.(length);
      inflicted[name] = (inflicted[name] ?? 0) + 1;
      await sleep(length * pause);
    }
  }
}

function median(from: number, to: number, of: 'memory' | 'descriptors'): number {
  const within = samples.filter(({ at }) => at >= from && at < to).map((sample) => sample[of]);
  return within.sort((a, b) => a - b)[within.length >> 1] ?? Number.NaN;
}

const sampler = setInterval(() => {
  try {
    const { pid } = site.gateway;
    samples.push({ at: progress(), memory: megabytes(pid), descriptors: readdirSync(`/proc/${pid}/fd`).length });
  } catch {
    // It is between a kill and its restart.
  }
}, 250);

try {
  // Restarts end early, so that one process lives long enough to show a leak.
  const reload = reloads(site);
  const processFaults = inflict({ ...restarts(site), ...reload }, 0.4, 1).then(() => inflict(reload, 1, 1));
  await Promise.all([processFaults, inflict(surroundings(site, destinations), 1, 0.4)]);
  await sleep(3000);
  stopSources();
  await waitFor(() => ledger.balance().every(({ missing }) => missing.length === 0), '', 60_000).catch(ignore);
} catch (error) {
  failures.push(String(error));
}
clearInterval(sampler);

const balance = ledger.balance();
const peak = Math.max(...samples.map(({ memory }) => memory || 0));
const growth = (of: 'memory' | 'descriptors'): [number, number] => [median(0.55, 0.7, of), median(0.85, 1, of)];
const [memory, descriptors] = [growth('memory'), growth('descriptors')];
const refusals = site.gateway.logs.filter(({ msg }) => msg.startsWith('nothing can be stored')).length;
console.table(inflicted);
console.table(balance.map((account) => ({ ...account, missing: account.missing.length })));
console.log(
  `announced gaps: ${destinations.streams.map(({ gaps }) => gaps).join(' and ')}; times the store ran out of disk: ${refusals}`,
);
console.log(
  `resident memory: ${memory.map(Math.round).join(' then ')} MB, ${Math.round(peak)} at its peak; descriptors: ${descriptors.join(' then ')}`,
);

for (const { destination, owed, missing } of balance) {
  if (missing.length > 0 || owed === 0)
    failures.push(`${destination} lacks ${missing.length} of ${owed}: ${missing.slice(0, 10).join(' ')}`);
}
if (!site.gateway.running) failures.push(`the gateway died: ${site.gateway.stderr.slice(-2000)}`);
if (peak > MEMORY_CAP_MB) failures.push(`memory passed ${MEMORY_CAP_MB} MB`);
if (minutes >= MINUTES_TO_JUDGE_MEMORY && !(memory[1] <= memory[0] * 1.1))
  failures.push('memory grew by more than 10%');
if (!(descriptors[1] <= descriptors[0] + 5)) failures.push('descriptors grew');
if (failures.length > 0) for (const line of site.gateway.logs.slice(-60)) console.log(JSON.stringify(line));
console.log(failures.length > 0 ? `FAILED\n${failures.join('\n')}` : 'nothing acknowledged was lost');
await site.stop();
process.exit(failures.length > 0 ? 1 : 0);
