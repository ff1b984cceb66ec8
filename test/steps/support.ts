import { Message, type MessageInit } from '../../src/core/message.ts';
import { createStep, loadSteps } from '../../src/pipeline/steps/load.ts';
import { stepsSchema } from '../../src/pipeline/steps/schema.ts';

export const SEEDED = { seed: 17, numRuns: 200 };

export const message = (payload: string | Uint8Array, subject = 'a', more: Partial<MessageInit> = {}) =>
  new Message({ subject, payload: Buffer.from(payload), ...more });

/** Returns a function that makes new steps, as a file would write them. */
export async function stepMaker(written: object) {
  const steps = stepsSchema.parse([written]);
  await loadSteps({ routes: [{ steps }] } as never);
  return () => {
    const released: Message[] = [];
    const step = createStep(steps[0], { release: (out) => released.push(out) });
    const outputs = (input: Message) => {
      const all: Message[] = [];
      step.process(input, (out) => void all.push(out));
      return all;
    };
    const texts = (...input: Parameters<typeof message>) => outputs(message(...input)).map((out) => `${out.payload}`);
    const json = (...input: Parameters<typeof message>) => outputs(message(...input))[0]?.json() as never;
    return { step, released, outputs, texts, json };
  };
}

export const makeStep = async (written: object) => (await stepMaker(written))();
