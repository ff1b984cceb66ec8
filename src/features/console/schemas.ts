// What the endpoints of this folder take.
import * as z from 'zod';
import { parsePath } from '../../match/path.ts';
import type { BoardContent } from './shapes.ts';

const MAX_TILES = 48;
const MAX_NAME_LENGTH = 80;
const MAX_SUBJECT_LENGTH = 1024;

function text(min: number, max: number): z.ZodType<string> {
  const hint = `must be text of ${min} to ${max} characters`;
  return z.string(hint).min(min, hint).max(max, hint).prefault('');
}

const tile = z.object({
  subject: text(1, MAX_SUBJECT_LENGTH),
  field: text(1, MAX_SUBJECT_LENGTH).refine(parsePath, 'must be a payload path, such as $ or $.value'),
  kind: z.enum(['chart', 'value'], 'must be chart or value'),
  label: text(0, MAX_NAME_LENGTH),
  unit: text(0, MAX_NAME_LENGTH),
  stale_after_ms: z.number().min(0, 'must be 0 or more').default(0),
  span_ms: z
    .int()
    .min(60_000, 'must be a minute or more')
    .max(400 * 8.64e7, 'must be 400 days or less')
    .optional(),
});

const boardContent: z.ZodType<BoardContent> = z.strictObject({
  name: text(1, MAX_NAME_LENGTH),
  tiles: z.array(tile).max(MAX_TILES, `a board holds a list of at most ${MAX_TILES}`).default([]),
});

export const saveBoard = { body: boardContent };
export const logIn = {
  body: z.strictObject({ secret: z.string().trim().default('').describe('The admin key or a one-time code.') }),
};
export const testPattern = {
  body: z.strictObject({ pattern: z.string().default(''), payload: z.string().default('') }),
};
