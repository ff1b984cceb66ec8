import * as z from 'zod';
import type { StepConfig } from '../model.ts';
import { STEP_TYPES } from './list.ts';
import type { StepSpec } from './step.ts';

const MAX_STEPS = 32;

const specs = new Map<string, StepSpec<unknown>>();
for (const type of STEP_TYPES) specs.set(type, (await import(`./${type}/spec.ts`)).spec);

const stepSchema = z
  .strictObject(Object.fromEntries([...specs].map(([type, { schema }]) => [type, schema.optional()])))
  .refine((step) => Object.keys(step).length === 1, {
    error: `a step is one of ${STEP_TYPES.join(', ')}; start each step on its own line, with a dash`,
    when: ({ issues }) => issues.length === 0,
  })
  .transform((step): StepConfig => {
    const [type = '', options] = Object.entries(step)[0] ?? [];
    return { type, options, summary: specs.get(type)?.summarize(options) ?? '' };
  });

/** The `steps` of a flow or a route. */
export const stepsSchema = z
  .array(stepSchema)
  .max(MAX_STEPS)
  .default([])
  .describe('What is done to each message, in order, before it is sent or stored.');
