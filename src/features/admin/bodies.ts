import * as z from 'zod';
import { ADMIN, MONITOR } from '../../http/api-paths.ts';
import type { RouteExplanation } from '../../pipeline/explain.ts';
import { FILTER_FIELDS, MAX_IDS } from './dlq-request.ts';
import * as shapes from './shapes.ts';

/** A schema for JSON, or the media type of anything else. */
export type Body = z.ZodType | string;

const object = z.strictObject;
const text = z.string();
const count = z.int();
const flag = z.boolean();

const message = object({ subject: text.min(1), payload: text.optional(), headers: z.record(text, text).optional() });
const ids = object({ ids: z.array(text).min(1).max(MAX_IDS) });
const deleted = object({ deleted: count });
const routes = shapes.topology.pick({ routes: true });
const filter = object({
  ...Object.fromEntries(Object.entries(FILTER_FIELDS).map(([name, about]) => [name, text.optional().describe(about)])),
  confirm_delete_all: flag.optional(),
});

const redriveResult: z.ZodType<shapes.RedriveResult> = object({
  redriven: count,
  failed: count,
  errors: z.array(object({ id: text, error: text })),
});

const explanation: z.ZodType<RouteExplanation> = object({
  route_id: text,
  receiver_id: text,
  received: flag,
  reason: text,
  rules: z.array(object({ rule: count, binding_id: text, chosen: flag, reason: text })),
  deliveries: z.array(
    object({
      binding_id: text,
      sender_id: text,
      transport: text,
      address: text,
      through_outbox: flag,
      problem: text.optional(),
    }),
  ),
});

/** What this folder's endpoints take and give. A `verdict` is also the body of a 503. */
export const BODIES: Readonly<Record<string, { takes?: Body; gives: Body; verdict?: true }>> = {
  [`GET ${MONITOR}/live`]: { gives: object({ status: z.enum(['alive', 'terminal']) }), verdict: true },
  [`GET ${MONITOR}/ready`]: { gives: object({ status: z.enum(['ready', 'not_ready']), level: text }), verdict: true },
  [`GET ${MONITOR}/health`]: { gives: shapes.health.extend({ causes: z.array(shapes.causeCode) }), verdict: true },
  [`GET ${MONITOR}/deephealth`]: { gives: shapes.health.extend({ parts: shapes.topology.shape.parts }), verdict: true },
  [`GET ${MONITOR}/topology`]: { gives: shapes.topology },
  [`GET ${MONITOR}/routes`]: { gives: routes },
  'GET /metrics': { gives: 'text/plain' },
  [`GET ${ADMIN}/status`]: { gives: shapes.status },
  [`GET ${ADMIN}/bridge`]: { gives: shapes.status },
  [`GET ${ADMIN}/routes`]: { gives: routes },
  [`GET ${ADMIN}/system`]: { gives: shapes.systemFacts },
  [`GET ${ADMIN}/backup`]: { gives: 'application/octet-stream' },
  [`POST ${ADMIN}/routes/{id}/inject`]: { takes: message, gives: object({ id: text }) },
  [`POST ${ADMIN}/explain`]: { takes: message, gives: object({ routes: z.array(explanation) }) },
  [`GET ${ADMIN}/config`]: { gives: shapes.configReply },
  [`PUT ${ADMIN}/config`]: { takes: 'application/yaml', gives: shapes.configState },
  [`POST ${ADMIN}/config/validate`]: { takes: 'application/yaml', gives: shapes.validation },
  [`POST ${ADMIN}/config/rollback`]: { gives: shapes.configState },
  [`GET ${ADMIN}/dlq`]: { gives: object({ configured: flag, count, count_capped: flag, bytes: count }) },
  [`GET ${ADMIN}/dlq/messages`]: { gives: shapes.deadLetterPage },
  [`GET ${ADMIN}/dlq/messages/{id}`]: { gives: shapes.deadLetter },
  [`GET ${ADMIN}/dlq/export`]: { gives: 'application/x-ndjson' },
  [`POST ${ADMIN}/dlq/redrive`]: { takes: ids, gives: redriveResult },
  [`POST ${ADMIN}/dlq/delete`]: { takes: ids, gives: deleted },
  [`POST ${ADMIN}/dlq/delete-by-filter`]: { takes: filter, gives: deleted },
  [`POST ${ADMIN}/dlq/purge`]: { takes: object({ confirm_purge_all: z.literal(true) }), gives: deleted },
};

/** As OpenAPI's `content`. */
export function contentOf(body: Body): object {
  if (typeof body === 'string') return { [body]: {} };
  const { $schema: _, ...schema } = z.toJSONSchema(body);
  return { 'application/json': { schema } };
}
