// What each endpoint of this folder takes and gives.
import * as z from 'zod';
import { MAX_DEAD_LETTER_IDS } from '../../core/limits.ts';
import { parseTime, TIME_FORMS } from '../../core/time.ts';
import type { RouteExplanation } from '../../pipeline/explain.ts';
import * as shapes from './shapes.ts';

const MAX_PAGE = 1000;
const DEFAULT_PAGE = 100;
const YAML = 'application/yaml';

const object = z.strictObject;
const text = z.string();
const count = z.int();
const flag = z.boolean();

const message = object({
  subject: text.min(1, 'is required'),
  payload: text.default('').transform((payload) => Buffer.from(payload)),
  headers: z.record(text, text).optional(),
});

const IDS_HINT = `must be a list of 1 to ${MAX_DEAD_LETTER_IDS} strings`;
const ids = object({
  ids: z
    .array(text, IDS_HINT)
    .min(1, IDS_HINT)
    .max(MAX_DEAD_LETTER_IDS, IDS_HINT)
    .transform((all) => [...new Set(all)]),
});

/** An empty value, as a form sends for a blank field, does not filter. */
const filterText = text.optional().transform((value) => value || undefined);

/** `--since 30` has lost its unit, and would select everything. */
const isTime = (value: string): boolean => !/^\d{1,11}$/.test(value) && parseTime(value) !== undefined;

const filterTime = filterText
  .refine((value) => value === undefined || isTime(value), `expected ${TIME_FORMS}`)
  .transform((value) => (value === undefined ? undefined : parseTime(value)));

const through = text
  .regex(/^\d{1,16}$/, 'expected the id of a dead letter, or the `through` of a summary')
  .optional()
  .describe('Only letters up to this id, which leaves out any that came after a summary was made.');

const to_route = filterText.describe('The route to send them by, if their own is gone.');

const filter = object({
  route_id: filterText.describe('Only from this route.'),
  sender_id: filterText.describe('Only for this sender.'),
  category: filterText.describe('Only of this category.'),
  error_code: filterText.describe('Only with this code.'),
  queue: filterText.describe('Only from this queue.'),
  since: filterTime.describe('Only failures at or after this RFC 3339 time, or this long ago (2h).'),
  before: filterTime.describe('Only failures before this time, or this long ago.'),
  through,
});

const wholeNumber = text
  .regex(/^\d{0,15}$/, 'must be a whole number')
  .default('')
  .transform(Number);

const deleted = object({ deleted: count });

const redriveCounts = { redriven: count, failed: count, errors: z.array(object({ id: text, error: text })) };

const redriveResult: z.ZodType<shapes.RedriveResult> = object(redriveCounts);

const redriveProgress: z.ZodType<shapes.RedriveProgress> = object({
  id: text,
  state: z.enum(['running', 'done', 'cancelled']),
  total: count,
  ...redriveCounts,
  started_at: text,
  finished_at: text.optional(),
});

const explanation: z.ZodType<RouteExplanation> = object({
  route_id: text,
  receiver_id: text,
  flow: object({ number: count, from: text }).optional(),
  after: object({ route_id: text, subject: text }).optional().describe('The route that handed the message on.'),
  received: flag,
  reason: text,
  steps: z
    .array(
      object({
        step: count,
        type: text,
        summary: text,
        count: count.describe('How many messages came out. `messages` has the first few.'),
        messages: z.array(object({ subject: text, payload: text, encoding: z.literal('base64').optional() })),
        remark: text.optional(),
        problem: text.optional(),
      }),
    )
    .optional(),
  rules: z.array(object({ rule: count, binding_id: text, chosen: flag, reason: text })),
  deliveries: z.array(
    object({
      binding_id: text,
      sender_id: text,
      label: text.optional(),
      transport: text,
      address: text,
      through_outbox: flag,
      problem: text.optional(),
    }),
  ),
});

export const live = { reply: object({ status: z.enum(['alive', 'terminal']) }), verdict: true };
export const ready = { reply: object({ status: z.enum(['ready', 'not_ready']), level: text }), verdict: true };
export const health = { reply: shapes.health.extend({ causes: z.array(text) }), verdict: true };
export const deepHealth = { reply: shapes.health.extend({ parts: shapes.topology.shape.parts }), verdict: true };
export const topology = { reply: shapes.topology };
export const routes = { reply: shapes.topology.pick({ routes: true }) };
export const metrics = { reply: 'text/plain' };
export const status = { reply: shapes.status };
export const system = { reply: shapes.systemFacts };
export const log = {
  reply: object({ lines: z.array(object({ number: count, time: text, level: text, message: text, details: text })) }),
};
export const backup = { reply: 'application/octet-stream' };
export const dismiss = {
  body: object({
    seen: z.array(text).optional().describe('The messages of the causes that the caller saw; 409 if there is another.'),
  }),
  reply: shapes.health,
};
export const inject = { body: message, reply: object({ id: text }) };
export const explain = {
  body: message.extend({
    encoding: z.literal('base64').optional().describe('Set if the payload is given as base64.'),
    from: text.optional().describe('The receiver that it comes to. Default: it comes by MQTT.'),
  }),
  reply: object({ routes: z.array(explanation) }),
};

export const getConfig = { reply: shapes.configReply };
export const putConfig = { body: YAML, reply: shapes.configState };
export const validateConfig = { body: YAML, reply: shapes.validation };
export const amendConfig = {
  body: object({
    flow: z.record(text, z.unknown()).optional().describe('An entry for `flows`.'),
    from_as: count.min(1).optional().describe('The number of a flow, from 1, whose `from` the new one gets.'),
    origin: text.optional().describe('An entry for `http.cors_origins`.'),
    remotes: z.record(text, z.unknown()).optional().describe('Entries for `remotes`, by name.'),
    alert: z.record(text, z.unknown()).optional().describe('An entry for `alerts`.'),
    to_as: text.optional().describe('The id of an alert whose `to` the new one gets.'),
    without_alert: text.optional().describe('The id of an alert to take out.'),
  }),
  reply: object({ base: text.describe('The hash of the config that was added to.'), text }),
};
export const validateRollback = { reply: shapes.validation };
export const rollback = { reply: shapes.configState };

export const countLetters = { reply: object({ configured: flag, count, count_capped: flag, bytes: count }) };
export const listLetters = {
  query: filter.extend({
    limit: wholeNumber
      .transform((limit) => Math.min(limit || DEFAULT_PAGE, MAX_PAGE))
      .describe(`How many, ${DEFAULT_PAGE} by default and at most ${MAX_PAGE}.`),
    offset: wholeNumber.describe('How many to skip.'),
  }),
  reply: shapes.deadLetterPage,
};
export const getLetter = { reply: shapes.deadLetter };
export const exportLetters = { query: filter, reply: 'application/x-ndjson' };
export const summarizeLetters = { query: filter, reply: shapes.deadLetterSummary };
export const redriveLetters = { body: ids.extend({ to_route }), reply: redriveResult };
export const startRedrive = { body: filter.extend({ to_route }), reply: object({ job: redriveProgress }) };
export const redriveJob = { reply: object({ job: redriveProgress.nullable() }) };
export const collectLetters = { body: object({ sender_id: text }), reply: object({ collected: count }) };
export const deleteLetters = { body: ids, reply: deleted };
export const deleteMatching = { body: filter.extend({ confirm_delete_all: flag.optional() }), reply: deleted };
export const purgeLetters = {
  body: object({
    confirm_purge_all: z.literal(true, 'this deletes everything; confirm with "confirm_purge_all": true'),
    through,
  }),
  reply: deleted,
};
