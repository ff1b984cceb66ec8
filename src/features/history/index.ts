import { join } from 'node:path';
import { onCommit } from '../../core/contracts.ts';
import { OperatorError } from '../../core/errors.ts';
import { ignore } from '../../core/waiting.ts';
import type { Feature } from '../feature.ts';
import type { LastValue } from '../history-access.ts';
import type { Services } from '../services.ts';
import type { Archive } from './archive.ts';
import { historyEndpoints } from './endpoints.ts';
import { History } from './history.ts';
import { correctionOf } from './meta.ts';
import type { HistoryConfig } from './spec.ts';

const FILE = 'history.mdb';

function* lastValues({ catalog, meta }: Archive): Generator<[string, LastValue[]]> {
  for (const [subject, all] of catalog.bySubject) {
    const values = all.flatMap(({ field, value, time, origin, ageUnknown, cadence: { every, onChange } }) =>
      value === undefined
        ? []
        : { field, value, time: time + correctionOf(meta, origin).by, ageUnknown, every, onChange },
    );
    if (values.length > 0) yield [subject, values];
  }
}

/** Every reading of every topic, kept in a file of its own. */
export function create({
  bus,
  log,
  metrics: root,
  store,
}: Pick<Services, 'bus' | 'log' | 'metrics' | 'store'>): Feature<HistoryConfig> {
  const metrics = root.child({});
  let history: History | undefined;
  let apiKey: string | undefined;
  let unsubscribe = ignore;

  function apply(config: HistoryConfig): void {
    apiKey = config.api_key;
    if (history) {
      history.configure(config);
      return;
    }
    const started = new History(join(store.directory, FILE), config, log, metrics);
    unsubscribe = bus.subscribe((message) => started.take(message));
    history = started;
  }

  // Nothing reaches a feature before its first commit.
  const current = (): History => history as History;
  return {
    endpoints: historyEndpoints(current, () => apiKey),
    history: { lastValues: async () => lastValues((await current().ready()).archive) },
    prepare: async (config) => onCommit(() => apply(config)),
    health: () => history?.health() ?? [],
    async copyDataTo(folder: string) {
      const { archive } = await current().ready();
      if (!(await archive.checkpoint())) throw new OperatorError(`history cannot be copied: ${archive.failure}`);
      await archive.file.copyTo(join(folder, FILE));
    },
    async stop(deadline) {
      unsubscribe();
      await history?.stop(deadline);
      metrics.dispose();
    },
  };
}
