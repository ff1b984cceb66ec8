import * as z from 'zod';
import type { StepConfig } from '../model.ts';
import { spec as changed } from './changed/spec.ts';
import { spec as decode } from './decode/spec.ts';
import { spec as every } from './every/spec.ts';
import type { StepType } from './load.ts';
import { spec as map } from './map/spec.ts';
import { spec as split } from './split/spec.ts';
import type { StepSpec } from './step.ts';
import { spec as where } from './where/spec.ts';

const MAX_STEPS = 32;

const specs = new Map<string, StepSpec<unknown>>(
  Object.entries({ where, decode, map, split, changed, every } satisfies Record<StepType, unknown>),
);

const stepSchema = z
  .strictObject(Object.fromEntries([...specs].map(([type, { schema }]) => [type, schema.optional()])))
  .refine((step) => Object.keys(step).length === 1, {
    error: `a step is one of ${[...specs.keys()].join(', ')}; start each step on its own line, with a dash`,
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
