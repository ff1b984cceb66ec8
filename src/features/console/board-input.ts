import { HttpError } from '../../http/endpoint.ts';
import { member, parsePath } from '../../match/path.ts';
import type { BoardContent, Tile } from './shapes.ts';

const MAX_TILES = 48;
const MAX_NAME_LENGTH = 80;
const MAX_SUBJECT_LENGTH = 1024;

function text(source: unknown, key: string, min: number, max: number): string {
  const value = member(source, key) ?? '';
  if (typeof value === 'string' && value.length >= min && value.length <= max) return value;
  throw new HttpError(400, `"${key}" must be text of ${min} to ${max} characters`);
}

function readTile(source: unknown): Tile {
  const field = text(source, 'field', 1, MAX_SUBJECT_LENGTH);
  if (!parsePath(field)) throw new HttpError(400, '"field" must be a payload path, such as $ or $.value');
  const kind = member(source, 'kind');
  if (kind !== 'chart' && kind !== 'value') throw new HttpError(400, '"kind" must be chart or value');
  const staleAfter = member(source, 'stale_after_ms') ?? 0;
  if (typeof staleAfter !== 'number' || staleAfter < 0) throw new HttpError(400, '"stale_after_ms" must be 0 or more');
  return {
    subject: text(source, 'subject', 1, MAX_SUBJECT_LENGTH),
    field,
    kind,
    label: text(source, 'label', 0, MAX_NAME_LENGTH),
    unit: text(source, 'unit', 0, MAX_NAME_LENGTH),
    stale_after_ms: staleAfter,
  };
}

export function readBoardContent(source: unknown): BoardContent {
  const tiles = member(source, 'tiles') ?? [];
  if (!Array.isArray(tiles) || tiles.length > MAX_TILES) {
    throw new HttpError(400, `a board holds a list of at most ${MAX_TILES} "tiles"`);
  }
  return { name: text(source, 'name', 1, MAX_NAME_LENGTH), tiles: tiles.map(readTile) };
}
