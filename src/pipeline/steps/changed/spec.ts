import * as z from 'zod';
import { formatSeconds } from '../../../core/display.ts';
import { duration } from '../../../core/fields.ts';
import { payloadField } from '../field-schema.ts';
import type { StepSpec } from '../step.ts';

const schema = z
  .strictObject({
    field: payloadField().optional().describe('What is compared. Default: the whole payload.'),
    by: z.number().positive().optional().describe('A number counts as changed once it has moved at least this far.'),
    or_every: duration().optional().describe('An unchanged message passes too, if none has for this long.'),
  })
  .describe("Passes a subject's message only if it differs from the last one passed.");

export type ChangedOptions = z.output<typeof schema>;

export const spec: StepSpec<ChangedOptions> = {
  schema,
  summarize: ({ field = 'the payload', by, or_every }) =>
    `${field}${by ? ` by ${by}` : ''}${or_every ? `, or every ${formatSeconds(or_every / 1000)}` : ''}`,
};
