import * as z from 'zod';
import { conditionSchema } from '../../../match/condition-schema.ts';
import type { Condition } from '../../../match/conditions.ts';
import { describeCondition } from '../../../match/describe.ts';
import type { StepSpec } from '../step.ts';

const MAX_CONDITIONS = 100;

export const spec: StepSpec<Condition[]> = {
  schema: z
    .union([conditionSchema, z.array(conditionSchema).min(1).max(MAX_CONDITIONS)])
    .transform((conditions) => [conditions].flat())
    .describe('Passes only what matches: one condition, or a list that must all hold.'),
  summarize: (conditions) => conditions.map(describeCondition).join(' and '),
};
