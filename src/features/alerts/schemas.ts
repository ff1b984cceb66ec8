// What the endpoints of this folder take.
import * as z from 'zod';
import { duration } from '../../core/fields.ts';
import { ACTIVITY_LOG_LENGTH } from '../activity-log.ts';

const one = z.strictObject({
  subject: z.string(),
  since: z.number().optional().describe('As the list gave it. 409 if the alert has fired anew since.'),
});

export const acknowledge = { body: one };
export const snooze = { body: one.extend({ for: duration().describe('Such as 1h.') }) };
export const readLog = {
  query: z.strictObject({ limit: z.coerce.number().int().min(1).max(ACTIVITY_LOG_LENGTH).default(100) }),
};
