import type { AlertAccess } from './alert-access.ts';
import type { HistoryAccess } from './history-access.ts';
import type { SystemUpdates } from './system-updates.ts';

/** What a feature can offer to the others, which reach it through `Services.offered`. */
export interface Offers {
  readonly systemUpdates: SystemUpdates;
  readonly history: HistoryAccess;
  readonly alerts: AlertAccess;
}
