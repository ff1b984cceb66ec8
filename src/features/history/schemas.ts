// What the endpoints that change history take.
import * as z from 'zod';
import { checked } from '../../core/fields.ts';
import { parsePath } from '../../match/path.ts';
import { topicFilterProblem } from '../../match/topic.ts';

const field = checked((text) => (parsePath(text) ? undefined : 'must be a payload path, such as $ or $.value')).max(
  256,
);
const time = z.union([z.string(), z.number().transform(String)]).optional();

export const importReadings = {
  body: z.strictObject({
    series: z.array(
      z.strictObject({
        subject: z.string().min(1),
        field,
        // Checked as they are stored, since a schema would take longer than that.
        readings: z.array(z.unknown()).describe('Each is [milliseconds since 1970, a number, boolean or short state].'),
      }),
    ),
    more: z.boolean().default(false).describe('More requests follow, so packing the readings can wait for the last.'),
  }),
};

export const deleteReadings = {
  body: z.strictObject({
    topic: checked(topicFilterProblem).optional().describe('The subjects, as a topic filter.'),
    subject: z.string().optional().describe('In place of `topic`: one exact subject.'),
    field: field.optional().describe('Unset: every field.'),
    since: time.describe('Unset: from the start.'),
    until: time.describe('Unset: to the end. With neither, the series go too.'),
  }),
};
