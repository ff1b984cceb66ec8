import pino from 'pino';
import { Metrics } from '../../src/core/metrics.ts';
import { DeadLetters } from '../../src/store/dead-letters.ts';
import { Store } from '../../src/store/store.ts';
import { cleanUp, scratchDir } from './scratch.ts';

/** A real store in a scratch folder, with what its users need beside it. */
export async function openStore(directory = scratchDir()) {
  const context = { log: pino({ level: 'silent' }), metrics: new Metrics() };
  const store = await Store.open(directory, context);
  cleanUp(() => store.close());
  const deadLetters = new DeadLetters({ store, ...context });
  const reopen = async () => {
    await store.close();
    return openStore(directory);
  };
  return { ...context, store, deadLetters, directory, reopen };
}
