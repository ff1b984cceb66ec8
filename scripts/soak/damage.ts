import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { rowsOf } from '../../src/features/history/blocks.ts';
import { BLOCK, idOf, NAME, timeOf } from '../../src/features/history/keys.ts';
import { END_OF_TIME } from '../../src/readings/series.ts';
import { withoutChecksum } from '../../src/store/records.ts';
import { type Faults, restart } from './faults.ts';
import { HISTORY_FIELD, HISTORY_SUBJECTS } from './history.ts';
import { type Account, keyOf, type Ledger } from './ledger.ts';
import { type LivePage, livePages, overwrite, type StoredRecord } from './pages.ts';
import { eventually } from './patience.ts';
import type { Site } from './site.ts';
import type { Webhooks } from './webhooks.ts';

/** A reading's payload, or the value in an alert about it. */
const READING = /"source":"(\w+)","n":(\d+)|"value":-?1(\d{6})\b/g;
const BACKLOG_MS = 1000;

export interface Damage {
  restarts: Faults;
  /** Names each repair that lost more readings than it reported. */
  unreported(): string[];
}

function readingsOn({ records }: LivePage): string[] {
  const matches = records.flatMap(({ value }) => [...value.toString('latin1').matchAll(READING)]);
  return [...new Set(matches.map(([, source = 'alarm', n, alarm]) => keyOf({ source, n: Number(n ?? alarm) })))];
}

const contentOf = ({ key, value }: StoredRecord): Buffer | undefined => withoutChecksum(value, key);

/** The blocks of the series that the ledger follows, each with its readings. */
function followedBlocks(records: StoredRecord[]): { record: StoredRecord; readings: string[] }[] {
  const sources = new Map<number, string>();
  for (const record of records.filter(({ key }) => key[0] === NAME)) {
    const { subject, field } = JSON.parse(String(contentOf(record)));
    const [source] = Object.entries(HISTORY_SUBJECTS).find(([, followed]) => followed === subject) ?? [];
    if (source && field === HISTORY_FIELD) sources.set(idOf(record.key), source);
  }
  return records.flatMap((record) => {
    const { key } = record;
    const source = key[0] === BLOCK && sources.get(idOf(key));
    if (!source) return [];
    const { values } = rowsOf({ key, block: contentOf(record), base: timeOf(key), end: END_OF_TIME });
    return { record, readings: values.map((n) => keyOf({ source, n: Number(n) })) };
  });
}

/** Overwrites a page while the gateway is down. Only the readings on it are excused, and the gateway has to report it. */
export function damagePages(
  { gateway, diskFaults }: Site,
  ledger: Ledger,
  history: Account,
  webhooks: Webhooks,
): Damage {
  const stored = ledger.accounts.filter((account) => account.stored);
  const repairs: { held: string[]; reported: number; report: string }[] = [];
  const reportOf = async (cause: string): Promise<string> => {
    const find = async (): Promise<{ message: string } | undefined> =>
      (await gateway.adminJson('/status')).health.causes.find(({ code }: { code: string }) => code === cause);
    return (await eventually(find, `the health cause ${cause}`)).message;
  };

  /** Two turns in three hit a page that some destination still waits for. The third hits any, such as the tree's own. */
  async function damageStore(signal: NodeJS.Signals, draw: number): Promise<void> {
    const path = join(gateway.stateDir, 'store.mdb');
    const isAwaited = (page: LivePage): boolean =>
      readingsOn(page).some((key) => stored.some(({ missing }) => missing.has(key)));
    let held: string[] = [];
    await webhooks.refuseDuring(async () => {
      await sleep(BACKLOG_MS);
      await restart(gateway, signal, async () => {
        const all = await livePages(path);
        const awaited = repairs.length % 3 === 2 ? [] : all.filter(isAwaited);
        const candidates = awaited.length > 0 ? awaited : all;
        const page = candidates[draw % candidates.length] as LivePage;
        held = readingsOn(page);
        for (const account of stored) for (const key of held) account.excuse(key);
        await overwrite(path, page.extent);
      });
    });
    const report = await reportOf('store_set_aside');
    repairs.push({ held, report, reported: Number(/(\d+) records? (was|were) lost/.exec(report)?.[1] ?? 0) });
    await gateway.adminJson('/store/damaged', { method: 'DELETE' });
  }

  async function damageHistory(draw: number): Promise<void> {
    const path = join(gateway.stateDir, 'history.mdb');
    await restart(gateway, 'SIGTERM', async () => {
      const blocks = followedBlocks((await livePages(path)).flatMap(({ records }) => records));
      const block = blocks[draw % blocks.length];
      if (!block) throw new Error('history holds no block after a stop');
      for (const key of block.readings) history.excuse(key);
      await overwrite(path, block.record.extent);
    });
    await reportOf('history_damaged');
  }

  return {
    restarts: {
      'stop, and damage a page of the store': (draw) => diskFaults.run(() => damageStore('SIGTERM', draw)),
      'kill -9, and damage a page of the store': (draw) => diskFaults.run(() => damageStore('SIGKILL', draw)),
      'stop, and damage a block of history': (draw) =>
        diskFaults.run(() => sleep(BACKLOG_MS, draw).then(damageHistory)),
    },
    unreported: () =>
      repairs.flatMap(({ held, reported, report }, index) => {
        // A reading that two damaged pages held may have been lost with either.
        const isOnlyHere = (key: string): boolean =>
          repairs.every((other, at) => at === index || !other.held.includes(key));
        const lost = held.filter((key) => isOnlyHere(key) && stored.some(({ excused }) => excused.has(key)));
        return lost.length > reported ? `a damaged page cost ${lost.join(' ')}, and health said: ${report}` : [];
      }),
  };
}
