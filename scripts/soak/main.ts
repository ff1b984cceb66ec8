// npm run soak [-- --minutes N --seed N --no-pulsar --verbose]
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import fc from 'fast-check';
import { ignore } from '../../src/core/waiting.ts';
import { waitFor } from '../../test/support/wait.ts';
import { megabytes } from '../bench/harness/processes.ts';
import { childrenOf, MEMORY_CAP_MB } from './box.ts';
import { damagePages } from './damage.ts';
import { startDestinations } from './destinations.ts';
import { type Faults, reloads, restartAfterDeath, restarts, surroundings } from './faults.ts';
import { fleetPushes } from './fleet.ts';
import { followHistory } from './history.ts';
import { Ledger } from './ledger.ts';
import { eventually } from './patience.ts';
import { startSite } from './site.ts';
import { startSources } from './sources.ts';
import { startWebhooks } from './webhooks.ts';

/** A shorter run ends while the process is still warming up. */
const MINUTES_TO_JUDGE_MEMORY = 10;

const { values } = parseArgs({
  options: {
    minutes: { type: 'string', default: '20' },
    seed: { type: 'string', default: '1' },
    'no-pulsar': { type: 'boolean' },
    verbose: { type: 'boolean' },
  },
});
const minutes = Number(values.minutes);
const site = await startSite(!values['no-pulsar']);
const ledger = new Ledger();
const destinations = await startDestinations(site, ledger);
await waitFor(() => destinations.streams.every(({ placed }) => placed));
const history = followHistory(site, ledger);
const webhooks = startWebhooks(site, ledger);
const damage = damagePages(site, ledger, history.account, webhooks);
const fleet = fleetPushes(site);
const sources = startSources(site, ledger);
const start = performance.now();
const progress = (): number => (performance.now() - start) / (minutes * 60_000);
const inflicted: Record<string, number> = {};
let samples: { memory: number; descriptors: number }[] = [];
const failures: string[] = [];
const fail = (error: unknown): void => void failures.push(String(error));
const peak = { alone: 0, withChildren: 0 };
let linesTold = 0;

/** With `--verbose`, prints what the gateway has logged since the last event, and then this one. */
function tell(event: string): void {
  if (!values.verbose) return;
  const { logs } = site.gateway;
  while (linesTold < logs.length) console.log(JSON.stringify(logs[linesTold++]));
  console.log(new Date().toISOString(), event);
}

/** Goes through the faults in a seeded order, each once a round. */
async function inflict(faults: Faults, until: number, pause: number): Promise<void> {
  const names = Object.keys(faults);
  const round = fc.tuple(
    fc.shuffledSubarray(names, { minLength: names.length }),
    fc.array(fc.integer({ min: 500, max: 5000 }), { minLength: names.length }),
  );
  for (const [order, lengths] of fc.sample(fc.noBias(round), { seed: Number(values.seed), numRuns: minutes * 60 })) {
    for (const [index, name] of order.entries()) {
      if (progress() >= until || failures.length > 0) return;
      const length = lengths[index] as number;
      tell(`${name} begins`);
      await faults[name]?.(length).catch(fail);
      tell(`${name} ends`);
      inflicted[name] = (inflicted[name] ?? 0) + 1;
      await sleep(length * pause);
    }
  }
}

/** `from` and `to` are shares of the time since the last restart. */
function median(from: number, to: number, of: 'memory' | 'descriptors'): number {
  const within = samples.slice(from * samples.length, to * samples.length).map((sample) => sample[of]);
  return within.sort((a, b) => a - b)[within.length >> 1] ?? Number.NaN;
}

const sampler = setInterval(() => {
  try {
    const { pid } = site.gateway;
    const memory = megabytes(pid, 'RssAnon');
    const children = childrenOf(pid).reduce((sum, child) => sum + (megabytes(child, 'RssAnon') || 0), 0);
    peak.alone = Math.max(peak.alone, memory || 0);
    peak.withChildren = Math.max(peak.withChildren, memory + children || 0);
    samples.push({ memory, descriptors: readdirSync(`/proc/${pid}/fd`).length });
  } catch {
    // It is between a kill and its restart.
  }
}, 250);

async function inflictAndSettle(): Promise<void> {
  // Restarts end early, so that one process lives long enough to show a leak.
  const reload = { ...reloads(site), ...fleet.reloads };
  const restart = { ...restarts(site), ...damage.restarts, ...fleet.restarts };
  const processFaults = inflict({ ...restart, ...reload }, 0.4, 0.5).then(() => {
    samples = [];
    return inflict(reload, 1, 0.5);
  });
  await Promise.all([processFaults, inflict(surroundings(site, destinations, sources, webhooks, ledger), 1, 0.4)]);
  await Promise.all([sleep(3000), fleet.audit().catch(fail)]);
  tell(`the faults have ended ${failures.join()}`);
  for (const source of Object.values(sources)) source.paused = true;
  await history.audit().catch(fail);
  await eventually(
    () => ledger.accounts.every((account) => account === history.account || account.missing.size === 0),
    'the backlogs',
  ).catch(ignore);
}

await Promise.race([inflictAndSettle(), restartAfterDeath(site.gateway, fail).catch(fail)]);
clearInterval(sampler);

const growth = (of: 'memory' | 'descriptors'): [number, number] => [median(0.25, 0.5, of), median(0.75, 1, of)];
const [memory, descriptors] = [growth('memory'), growth('descriptors')];
console.table(inflicted);
console.table(
  ledger.accounts.map(({ destination, owed, repeats, excused, missing }) => ({
    destination,
    owed,
    repeats,
    excused: excused.size,
    missing: missing.size,
  })),
);
console.log(`fleet pushes: ${JSON.stringify(fleet.outcomes)}`);
console.log(`announced gaps: ${destinations.streams.map(({ gaps }) => gaps).join(', ')}`);
console.log(
  `anonymous memory: ${memory.map(Math.round).join(' then ')} MB, ${Math.round(peak.alone)} at its peak, ${Math.round(peak.withChildren)} with its child processes, of ${MEMORY_CAP_MB}; descriptors: ${descriptors.join(' then ')}`,
);

for (const { destination, owed, missing } of ledger.accounts) {
  if (missing.size > 0 || owed === 0)
    failures.push(`${destination} lacks ${missing.size} of ${owed}: ${[...missing.keys()].slice(0, 10).join(' ')}`);
}
failures.push(...damage.unreported());
if (!site.gateway.running) failures.push('the gateway is not running');
if (minutes >= MINUTES_TO_JUDGE_MEMORY && !(memory[1] <= memory[0] * 1.1))
  failures.push('memory grew by more than 10%');
if (!(descriptors[1] <= descriptors[0] + 5)) failures.push('descriptors grew');
if (failures.length > 0) for (const line of site.gateway.logs.slice(-60)) console.log(JSON.stringify(line));
console.log(
  failures.length > 0
    ? `FAILED\n${failures.join('\n')}`
    : `none of ${ledger.acknowledged} acknowledged messages was lost, but for those excused above`,
);
await site.stop();
process.exit(failures.length > 0 ? 1 : 0);
