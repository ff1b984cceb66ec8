import * as z from 'zod';
import { checked, choice, destinations, duration } from '../../core/fields.ts';
import { conditionSchema } from '../../match/condition-schema.ts';
import { formatPath, parsePath } from '../../match/path.ts';
import { valueOfText } from '../../match/scalar-reader.ts';
import { writtenFilterProblem } from '../../match/topic-slips.ts';
import { payloadField } from '../../pipeline/steps/field-schema.ts';
import type { FeatureSpec } from '../feature.ts';
import { KINDS } from './kinds.ts';
import { templateProblem } from './template.ts';

const MAX_ALERTS = 10_000;
const MAX_CONDITIONS = 100;
const MAX_MESSAGE_LENGTH = 1000;

const trouble = choice('link_down', 'outbox_filling', 'dead_letters', 'storage', 'config_refused', 'any');

export type Trouble = z.output<typeof trouble>;

const fields = z.strictObject({
  id: z
    .string()
    .regex(/^[^\s\p{C}/+#]{1,128}$/u, 'an id has 1 to 128 characters, with no space, /, + or #')
    .describe('Its name in messages, in the console and in `$alerts/ID/SUBJECT`.'),
  topic: checked(writtenFilterProblem).optional().describe('A topic filter. Each subject is judged alone.'),
  field: payloadField()
    .transform((text) => formatPath(parsePath(text) ?? []))
    .optional()
    .describe('The payload field to judge, such as `$.celsius`. Default: the whole payload.'),
  above: z.number().optional().describe('Fires when the value is above this.'),
  below: z.number().optional().describe('Fires when the value is below this.'),
  equals: z
    .union([z.boolean(), z.number(), z.string()])
    .optional()
    .describe('Fires when the value is this, in any letter case.'),
  match: z
    .union([conditionSchema, z.array(conditionSchema).min(1).max(MAX_CONDITIONS)])
    .transform((conditions) => [conditions].flat())
    .optional()
    .describe('Fires when a message meets this rule condition, or all of a list.'),
  silent_for: z
    .union([z.literal('auto'), duration()], 'expected auto, or a duration with a unit, such as 30s or 1h30m')
    .optional()
    .describe('Fires after this long with no reading. `auto`: when a tile would show the value as stale.'),
  gateway: z
    .union([trouble, z.array(trouble).min(1)])
    .transform((troubles) => [troubles].flat())
    .optional()
    .describe("Fires on one of the gateway's own troubles, or any of a list. It takes no `topic`."),
  for: duration({ min: 0 }).optional().describe('How long that must last before the alert fires.'),
  clear_at: z.number().optional().describe('With `above` or `below`: the value that resolves it. Default: the limit.'),
  repeat: duration({ min: 100 }).optional().describe('How often to remind, until someone acknowledges it.'),
  message: z
    .string()
    .min(1)
    .max(MAX_MESSAGE_LENGTH)
    .optional()
    .describe('Its text, with `{subject}`, `{value}`, `{alert}`, `{+1}`, `{#}` or `{$.field}` filled in.'),
  digest: z
    .boolean()
    .optional()
    .describe('Whether a rush of changes is sent as one message. Default: to email, and to a webhook with a `body`.'),
  to: destinations().optional().describe("Where each change is sent, written as a flow's `to`."),
});

export type AlertConfig = z.output<typeof fields>;

function* problemsOf(alert: AlertConfig): Generator<[key: keyof AlertConfig | undefined, problem: string]> {
  const { topic, field, above, below, clear_at, equals, gateway, message } = alert;
  const [first, second] = KINDS.filter((key) => alert[key] !== undefined);
  if (!first) yield [undefined, `say when it fires, with one of ${KINDS.join(', ')}`];
  if (second) yield [second, `an alert has ${first} or ${second}; write two alerts for both`];
  if (!gateway && topic === undefined) yield ['topic', 'this key is required'];
  if (gateway && (topic ?? field)) yield [topic ? 'topic' : 'field', 'an alert on the gateway reads no topic or field'];
  if (topic?.startsWith('$alerts')) yield ['topic', 'an alert cannot watch other alerts'];
  if (clear_at !== undefined) {
    if ((above ?? below) === undefined) yield ['clear_at', 'it needs above or below'];
    else if (clear_at > (above ?? clear_at)) yield ['clear_at', `must be ${above} or less, since it fires above that`];
    else if (clear_at < (below ?? clear_at)) yield ['clear_at', `must be ${below} or more, since it fires below that`];
  }
  if (typeof equals === 'string' && [undefined, Number.NaN].includes(valueOfText(equals) as number))
    yield ['equals', 'expected a number, true, false or a short state such as OPEN; for other text, use match'];
  const problem = message === undefined ? undefined : templateProblem(message, topic);
  if (problem) yield ['message', problem];
}

const alert = fields.superRefine((written, context) => {
  for (const [key, message] of problemsOf(written))
    context.addIssue({ code: 'custom', path: key ? [key] : [], message });
});

const schema = z
  .array(alert)
  .max(MAX_ALERTS)
  .superRefine((alerts, context) => {
    const seen = new Set<string>();
    for (const [index, { id }] of alerts.entries()) {
      if (seen.has(id)) context.addIssue({ code: 'custom', path: [index, 'id'], message: 'another alert has this id' });
      seen.add(id);
    }
  })
  .describe('Each alert tells you once when something goes wrong, and once when it is over.');

export const spec: FeatureSpec = { schema };
