import * as z from 'zod';
import { formatSeconds } from '../../../core/display.ts';
import { duration } from '../../../core/fields.ts';
import { payloadField } from '../field-schema.ts';
import type { StepSpec } from '../step.ts';

const window = duration({ min: 100 });

const settings = z.strictObject({
  window: window.describe('How long a window is. Windows are aligned to the clock, in UTC.'),
  field: payloadField().default('$').describe('The number to sum up. `$` is the whole payload.'),
});

export type EveryOptions = z.output<typeof settings>;

export const spec: StepSpec<EveryOptions> = {
  schema: z
    .union([settings, window.transform((length) => ({ window: length, field: '$' }))])
    .describe('Sends one message a subject and window, with the payload `{ min, max, mean, last, count }`.'),
  summarize: ({ window: length, field }) =>
    `${length < 1000 ? `${length}ms` : formatSeconds(length / 1000)}${field === '$' ? '' : ` of ${field}`}`,
};
