import pino from 'pino';
import { expect, test } from 'vitest';
import { StoreFullError } from '../../src/core/errors.ts';
import { StepChain } from '../../src/pipeline/steps/chain.ts';
import { loadSteps } from '../../src/pipeline/steps/load.ts';
import { stepsSchema } from '../../src/pipeline/steps/schema.ts';
import { StoreBackpressure } from '../../src/pipeline/store-backpressure.ts';
import { message } from './support.ts';

test.each([
  ['waits for room, if its source can wait', true, { stored: 1, counted: 0 }],
  ['is counted as overflow, if it came from a local device', false, { stored: 0, counted: 1 }],
])('a window that meets a full outbox %s', async (_fate, waits, expected) => {
  const route = { id: 'r', steps: stepsSchema.parse([{ every: { window: '1h', field: 'v' } }]) };
  await loadSteps({ routes: [route] } as never);
  const chain = new StepChain(route as never, undefined, pino({ level: 'silent' }));
  const outcome = { stored: 0, counted: 0 };
  const outbox = { overflow: { add: () => outcome.counted++ } };
  let full = true;
  const append = async () => {
    if (full) throw new StoreFullError('the outbox is full');
    outcome.stored++;
  };
  chain.output = { forward: (_message, backpressure) => backpressure.run(outbox, append), reject: () => undefined };
  chain.deliver(message('{"v":1}'), Object.assign(new StoreBackpressure(), { waits }));
  const flushed = chain.flush();
  full = false;
  await Promise.allSettled([flushed]);
  expect(outcome).toEqual(expected);
});
