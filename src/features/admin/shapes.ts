// The bodies of the monitor and admin APIs. Running code imports only the types; the schemas are for the OpenAPI document.

import * as z from 'zod';
import { CONFIG_SOURCES } from '../config-control.ts';

export type { Health } from '../../core/contracts.ts';
export type { RedriveResult } from '../../core/redrive-result.ts';
export type { RedriveProgress } from '../../pipeline/redrive-job.ts';
export type { ConfigState, ShownProblem } from '../config-control.ts';

const object = z.strictObject;
const text = z.string();
const count = z.int();
const flag = z.boolean();
const time = z.iso.datetime();
const textMap = z.record(text, text);

export const health = object({
  status: z.enum(['ok', 'degraded', 'unhealthy', 'not_running']).describe('`degraded` still serves, and answers 200.'),
  causes: z.array(object({ code: text, message: text })),
});

const problem = object({
  line: count.optional().describe('Absent when the fault has no place in the file, such as a taken port.'),
  column: count.optional(),
  message: text,
});

export const validation = object({
  valid: flag,
  problems: z.array(problem),
  warnings: z.array(text).optional().describe('How the config would cut the caller off from the console.'),
});

const configSource = z.enum(CONFIG_SOURCES);

export const configState = object({
  file: text,
  hash: text.describe("SHA-256 of the running file's bytes."),
  applied_at: time,
  source: configSource,
  previous_hash: text.optional().describe('What a rollback goes back to.'),
  refusal: object({ at: time, source: configSource, error: text, problems: z.array(problem) })
    .optional()
    .describe('The latest update, if it was refused.'),
});

export const configReply = configState.extend({
  text: text.describe('Each secret is a placeholder, which a PUT turns back into the secret.'),
  previous_text: text.optional(),
  hand_edit: object({ hash: text, text: text.optional().describe('Absent if the file is not UTF-8.') })
    .optional()
    .describe('What bridge.yaml holds, if that is not the running config.'),
});

const counters = z
  .record(text, z.number())
  .describe('Its series in /metrics, by name without the prefix, summed over other labels.');

const part = object({
  kind: z.enum(['session', 'receiver', 'sender']),
  id: text,
  transport: text,
  state: z.enum(['connecting', 'up', 'down']),
  cause: text.optional().describe('Why it is down, or advice while it is up.'),
  backlog: count.optional().describe('Messages waiting for a sender, wherever the gateway keeps them.'),
  outbox: object({
    bytes: count,
    max_bytes: count,
    seconds_left: count.optional().describe('Until it is full at the present rate. Absent unless it is growing.'),
    filling: flag.describe('It is half full, or will be full within a day.'),
  }).optional(),
  overflow: object({ count, first_at: time, last_at: time })
    .optional()
    .describe('Messages that did not fit, and so will never reach this sender.'),
  counters,
});

const route = object({
  id: text,
  receiver_id: text,
  bindings: z.array(object({ id: text, sender_id: text, address: text })),
  counters,
});

export const topology = object({ parts: z.array(part), routes: z.array(route) });

const storeState = object({
  state: z.enum(['ok', 'full', 'read-only', 'unavailable']),
  cause: text.optional(),
  set_aside: text.optional(),
  directory: text,
  file_bytes: count,
  free_bytes: count,
});

const streamState = object({ id: text, path: text, clients: count, open: flag.describe('Served with no key.') });

export const status = topology.extend({
  id: text,
  version: text,
  uptime_seconds: z.number(),
  health,
  config: configState,
  listeners: textMap.describe('`http`, `admin`, `mqtt` and so on, as HOST:PORT.'),
  https: flag,
  store: storeState,
  dlq: object({ count, bytes: count }),
  stranded: z
    .array(object({ sender_id: text, in_outbox: count, in_dead_letters: count }))
    .describe('Messages that wait for senders which the config no longer has.'),
  streams: z.array(streamState),
});

export const systemFacts = object({
  version: text,
  node: text,
  http_engine: text,
  hostname: text,
  platform: text,
  addresses: z.array(text).describe("The box's addresses, loopback aside."),
  uptime_seconds: count,
  host_uptime_seconds: count,
  load_average: z.array(z.number()),
  memory: object({ rss_bytes: count, heap_bytes: count, total_bytes: count, free_bytes: count }),
  disk: object({ total_bytes: count, free_bytes: count }).optional(),
  clock: object({
    now: time,
    time_zone: text,
    synchronized: flag.optional().describe('Absent where systemd-timesyncd does not run.'),
  }),
  cpu_celsius: z.number().optional(),
});

export const deadLetter = object({
  id: text,
  route_id: text,
  binding_id: text,
  sender_id: text,
  source_id: text,
  address: text,
  message_id: text,
  correlation_id: text,
  subject: text,
  reason: text,
  category: text,
  error_code: text,
  last_error: text,
  failed_at: time,
  received_at: time,
  attempts: count,
  redrive_mode: z.enum(['auto', 'manual']),
  extra_info: textMap.optional(),
  payload_bytes: count,
  payload: text.optional().describe('Base64. Only on a single read and in an export, as are `headers`.'),
  headers: textMap.optional(),
});

export const deadLetterPage = object({ messages: z.array(deadLetter), limit: count, offset: count, has_more: flag });

export const deadLetterSummary = object({
  count,
  through: text.describe('Pass this with the same filter to export, redrive or purge exactly the letters counted.'),
  kinds: z.array(object({ route_id: text, sender_id: text, queue: text, category: text, error_code: text, count })),
});

export type DeadLetterSummary = z.infer<typeof deadLetterSummary>;
export type Validation = z.infer<typeof validation>;
export type ConfigReply = z.infer<typeof configReply>;
export type Part = z.infer<typeof part>;
export type RouteView = z.infer<typeof route>;
export type Topology = z.infer<typeof topology>;
export type StreamState = z.infer<typeof streamState>;
export type Status = z.infer<typeof status>;
export type SystemFacts = z.infer<typeof systemFacts>;
export type DeadLetterView = z.infer<typeof deadLetter>;
export type DeadLetterPage = z.infer<typeof deadLetterPage>;
