import type { HealthCause } from '../core/contracts.ts';
import type { Metrics } from '../core/metrics.ts';
import { storesAtCap } from './log-cap.ts';
import type { Store } from './store.ts';

const STATE_CODES = { full: 'store_full', 'read-only': 'store_read_only', unavailable: 'store_unavailable' } as const;

export function* storeHealth(store: Store, metrics: Metrics): Generator<HealthCause> {
  const { state, cause, setAside, damage, corruptReads } = store.status();
  if (state !== 'ok') yield { code: STATE_CODES[state], message: `the store is ${state}: ${cause}` };
  for (const what of storesAtCap(metrics))
    yield { code: 'store_full', message: `no room in ${what}, so messages are refused` };
  if (setAside) {
    const what = damage ? `the store was damaged and has been repaired (${damage})` : 'a damaged store was set aside';
    yield { code: 'store_set_aside', message: `${what}; move or delete ${setAside} to clear this` };
  } else if (damage) yield { code: 'store_corrupt_records', message: `damage was found at start: ${damage}` };
  if (corruptReads > 0)
    yield { code: 'store_corrupt_records', message: `${corruptReads} reads met a damaged record and skipped it` };
}
