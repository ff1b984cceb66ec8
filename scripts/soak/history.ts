import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../src/core/waiting.ts';
import type { Account, Ledger, Receipt } from './ledger.ts';
import type { Site } from './site.ts';

/** What a power cut may cost. */
const MAY_LOSE_MS = 10_000;
const QOS_2_SOURCE = 'legacy';

export const HISTORY_SUBJECTS = { device: 'device/new', legacy: 'device/old', post: 'post/readings' };
export const HISTORY_FIELD = '$.n';

export interface HistoryAccount {
  account: Account;
  /** Reads history back. Call it at the end only, so that no later loss is hidden. */
  audit(): Promise<void>;
}

/** A QoS 2 message is taken once, so one that a killed process took is acknowledged by the next without being recorded. */
const mayHaveComeBetween = ({ source, sentAt, acknowledgedAt }: Receipt, from: number, to: number): boolean =>
  acknowledgedAt >= from && (source === QOS_2_SOURCE ? sentAt : acknowledgedAt) <= to;

/**
 * Enters history in the ledger. It owes every reading but those of the 10 s before a kill, and those that a full disk
 * had kept in memory when the process ended.
 */
export function followHistory({ gateway }: Site, ledger: Ledger): HistoryAccount {
  const account = ledger.open('history', Object.keys(HISTORY_SUBJECTS), { stored: false });
  const unsaved: [from: number, to: number][] = [];
  let { child } = gateway;
  let writableAt = performance.now();
  let isWritable = true;
  let isAsking = false;

  const timer = setInterval(() => {
    const at = performance.now();
    const isFull = existsSync(join(gateway.stateDir, 'filler'));
    isWritable &&= !isFull;
    if (child !== gateway.child) {
      if (child.signalCode === 'SIGKILL' || !isWritable) unsaved.push([writableAt - MAY_LOSE_MS, at]);
      child = gateway.child;
    }
    // One request at a time, or a busy gateway would seem to leak descriptors.
    if (isAsking) return;
    isAsking = true;
    void gateway
      .adminJson('/status')
      .then(({ health }) => {
        isWritable = !isFull && !/history_(not_stored|unavailable)/.test(JSON.stringify(health));
        if (isWritable) writableAt = at;
      }, ignore)
      .finally(() => {
        isAsking = false;
      });
  }, 200);

  async function audit(): Promise<void> {
    clearInterval(timer);
    await sleep(1000);
    for (const [source, subject] of Object.entries(HISTORY_SUBJECTS)) {
      const response = await gateway.admin(`/api/v1/readings?subject=${subject}&field=${HISTORY_FIELD}&format=csv`);
      const rows = await response.text();
      if (!response.ok) throw new Error(`history answered ${response.status}: ${rows}`);
      for (const [n] of rows.matchAll(/\d+$/gm)) account.see({ source, n: Number(n) });
    }
    for (const [key, receipt] of account.missing)
      if (unsaved.some((span) => mayHaveComeBetween(receipt, ...span))) account.excuse(key);
  }

  return { account, audit };
}
