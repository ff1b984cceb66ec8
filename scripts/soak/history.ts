import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../src/core/waiting.ts';
import type { Ledger } from './ledger.ts';
import type { Site } from './site.ts';

/** What a power cut may cost. */
const MAY_LOSE_MS = 10_000;
const SUBJECTS = { device: 'device/new', legacy: 'device/old', post: 'post/readings' };

/**
 * Enters history in the ledger. It owes every reading but those of the 10 s before a kill, and those that a full disk
 * had kept in memory when the process ended. The result reads it back, at the end only, so that no later loss is hidden.
 */
export function followHistory({ gateway }: Site, ledger: Ledger): () => Promise<void> {
  const see = ledger.destination('history, but for 10 s before each kill', Object.keys(SUBJECTS));
  const account = ledger.accounts.at(-1) as Ledger['accounts'][number];
  const progress: { at: number; owed: number }[] = [];
  const excused: [from: number, to: number][] = [];
  let { child } = gateway;
  let writableAt = performance.now();
  let isWritable = true;

  const timer = setInterval(() => {
    const at = performance.now();
    progress.push({ at, owed: account.owed });
    const isFull = existsSync(join(gateway.stateDir, 'filler'));
    isWritable &&= !isFull;
    if (child !== gateway.child) {
      const from = progress.findLast((sample) => sample.at <= writableAt - MAY_LOSE_MS)?.owed ?? 0;
      if (child.signalCode === 'SIGKILL' || !isWritable) excused.push([from, account.owed]);
      child = gateway.child;
    }
    gateway.adminJson('/status').then(({ health }) => {
      isWritable = !isFull && !/history_(not_stored|unavailable)/.test(JSON.stringify(health));
      if (isWritable) writableAt = at;
    }, ignore);
  }, 200);

  return async () => {
    clearInterval(timer);
    await sleep(1000);
    const owed = [...account.missing];
    for (const key of excused.flatMap(([from, to]) => owed.slice(from, to))) account.missing.delete(key);
    for (const [source, subject] of Object.entries(SUBJECTS)) {
      const rows = await (await gateway.admin(`/api/v1/readings?subject=${subject}&field=$.n&format=csv`)).text();
      for (const [n] of rows.matchAll(/\d+$/gm)) see({ source, n: Number(n) });
    }
  };
}
