import { deadlineIn } from '../../core/deadline.ts';
import { ALERT_TOPICS } from '../alert-access.ts';
import type { Services } from '../services.ts';

/** If an earlier run left tracks or retained states, alerts run once, with none, which removes them. */
export async function clearUp(services: Services): Promise<void> {
  const [row] = services.store.table('alerts').values();
  const retained = [...(services.broker()?.retained(`${ALERT_TOPICS}#`) ?? [])];
  if (!row && !retained.some(({ via }) => via.includes(ALERT_TOPICS))) return;
  const alerts = (await import('./index.ts')).create(services);
  const change = await alerts.prepare([]);
  change.commit();
  await change.afterCommit?.();
  await alerts.stop(deadlineIn(0));
}
