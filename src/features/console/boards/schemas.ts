// What the endpoints of this folder take.
import * as z from 'zod';
import { checked } from '../../../core/fields.ts';
import { parsePath } from '../../../match/path.ts';
import { topicNameProblem } from '../../../match/topic.ts';
import { ACTIVITY_LOG_LENGTH } from '../../activity-log.ts';
import { type BoardContent, CONTROL_KINDS, type Tile } from './shapes.ts';

const MAX_TILES = 48;
const MAX_NAME_LENGTH = 80;
const MAX_SUBJECT_LENGTH = 1024;
const MAX_PAYLOAD_LENGTH = 1024;

function text(min: number, max: number): z.ZodType<string> {
  const hint = `must be text of ${min} to ${max} characters`;
  return z.string(hint).min(min, hint).max(max, hint).prefault('');
}

const payload = z.string().max(MAX_PAYLOAD_LENGTH).optional();
const commandTopic = checked((topic) => {
  const problem = topic.startsWith('$') ? 'it starts with $' : topicNameProblem(topic);
  return problem && `a command cannot be published there: ${problem}`;
}).max(MAX_SUBJECT_LENGTH);

function tileProblem({ kind, subject, command, states, range }: Tile): string | undefined {
  if (subject === '' && kind !== 'button') return 'subject must name the topic that the device reports on';
  if (kind === 'chart' || kind === 'value') return command && 'only a control has a command';
  if (!command) return 'a control needs a command';
  if (command.topic === subject) return 'the device must report on another topic than the one that commands it';
  if (kind === 'switch') {
    const differ = (pair: { on?: string | undefined; off?: string | undefined } = {}): boolean =>
      pair.on !== undefined && pair.off !== undefined && pair.on.toLowerCase() !== pair.off.toLowerCase();
    return differ(command) && differ(states)
      ? undefined
      : 'a switch needs a command and a state for on, and others for off';
  }
  if (kind === 'button') return undefined;
  if (!range || range.min >= range.max) return 'a set point needs a range whose min is below its max';
  return command.payload?.includes('{value}') ? undefined : "a set point's payload needs {value} for the number";
}

const tile = z
  .object({
    id: z
      .string()
      .regex(/^\w{1,32}$/, 'must be up to 32 letters and digits')
      .optional(),
    subject: text(0, MAX_SUBJECT_LENGTH),
    field: text(1, MAX_SUBJECT_LENGTH).refine(parsePath, 'must be a payload path, such as $ or $.value'),
    kind: z.enum(['chart', 'value', ...CONTROL_KINDS], 'must be chart or value, or switch, button or setpoint'),
    label: text(0, MAX_NAME_LENGTH),
    unit: text(0, MAX_NAME_LENGTH),
    stale_after_ms: z.number().min(0, 'must be 0 or more').default(0),
    span_ms: z
      .int()
      .min(60_000, 'must be a minute or more')
      .max(400 * 8.64e7, 'must be 400 days or less')
      .optional(),
    command: z.strictObject({ topic: commandTopic, payload, on: payload, off: payload }).optional(),
    states: z.strictObject({ on: text(1, MAX_NAME_LENGTH), off: text(1, MAX_NAME_LENGTH) }).optional(),
    range: z
      .strictObject({ min: z.number(), max: z.number(), step: z.number().positive('must be above 0') })
      .optional(),
  })
  .superRefine((written, context) => {
    const message = tileProblem(written);
    if (message) context.addIssue({ code: 'custom', message });
  });

const boardContent: z.ZodType<BoardContent> = z.strictObject({
  name: text(1, MAX_NAME_LENGTH),
  tiles: z.array(tile).max(MAX_TILES, `a board holds a list of at most ${MAX_TILES}`).default([]),
  control: z.boolean().optional().describe('Whether its wall link may send commands. Absent: as it was, or no.'),
});

const version = z.coerce.number().optional().describe('The version of the board that was seen; 409 if it has changed.');

export const addBoard = { body: boardContent };
export const saveBoard = { body: boardContent, query: z.object({ version }) };
export const seenBoard = { query: z.object({ version }) };
export const sendCommand = {
  query: z.strictObject({
    ticket: z.string().describe('Fresh from the ticket path. It works once.'),
    value: z.string().optional().describe('`on` or `off` for a switch, and a number for a set point.'),
    version,
  }),
};
export const readCommands = {
  query: z.strictObject({ limit: z.coerce.number().int().min(1).max(ACTIVITY_LOG_LENGTH).default(100) }),
};
