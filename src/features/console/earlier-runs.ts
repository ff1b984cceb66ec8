import { setImmediate as nextTurn } from 'node:timers/promises';
import { steadyNow } from '../../core/clock.ts';
import { deadlineIn } from '../../core/deadline.ts';
import { settledOrAborted } from '../../core/waiting.ts';
import { awaitsTimeSync } from '../../platform/system-clock.ts';
import type { HistoryAccess } from '../history-access.ts';
import type { ConsoleServices } from './context.ts';
import type { RecentTopics } from './recent-topics.ts';

/** A screen waits this long for a history that is still being checked, and then shows what there is. */
const HISTORY_WAIT_MS = 5000;
const SUBJECTS_PER_TURN = 500;

/** Gives the topics, with what earlier runs knew of them. That is read only once somebody looks. */
export function withEarlierRuns(topics: RecentTopics, services: ConsoleServices): () => Promise<RecentTopics> {
  let retainedAdded = false;
  let recalled: Promise<unknown> | undefined;

  async function recall(history: HistoryAccess): Promise<void> {
    const clockIsBehind = awaitsTimeSync();
    let count = 0;
    for (const [subject, values] of await history.lastValues()) {
      topics.recall(subject, values, clockIsBehind);
      if (++count % SUBJECTS_PER_TURN === 0) await nextTurn();
    }
  }

  return async () => {
    const retained = retainedAdded ? undefined : services.retained();
    retainedAdded ||= retained !== undefined;
    for (const message of retained ?? []) {
      topics.restore(message, steadyNow() - Math.max(Date.now() - message.receivedAt, performance.now()));
    }
    const history = services.offered('history');
    recalled ??= history && recall(history).catch(() => (recalled = undefined));
    await settledOrAborted(recalled, deadlineIn(HISTORY_WAIT_MS));
    return topics;
  };
}
