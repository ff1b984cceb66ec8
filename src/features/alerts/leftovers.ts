import { deadlineIn } from '../../core/deadline.ts';
import { ALERT_TOPICS } from '../alert-access.ts';
import type { Feature } from '../feature.ts';
import type { Services } from '../services.ts';

/** The `alerts` section may have gone while the gateway was stopped. Alerts then run once, with none, to clear up. */
export function create(services: Services): Feature {
  let looked = false;

  async function clearUp(): Promise<void> {
    if (looked) return;
    looked = true;
    if (services.alerts()) return;
    const [row] = services.store.table('alerts').values();
    const retained = [...(services.broker()?.retained(`${ALERT_TOPICS}#`) ?? [])];
    if (!row && !retained.some(({ via }) => via.includes(ALERT_TOPICS))) return;
    const alerts = (await import('./index.ts')).create(services);
    const change = await alerts.prepare([]);
    change.commit();
    await change.afterCommit?.();
    await alerts.stop(deadlineIn(0));
  }

  return {
    prepare: async () => ({ commit() {}, afterCommit: clearUp, abort: async () => {} }),
    stop: async () => {},
  };
}
