// The keys of history.mdb. A series' name is stored twice, at the two ends of the file, so no one page holds both.
import type { Key } from '../../store/overlay.ts';
import type { KeyRange } from '../../store/records.ts';

export const META_KEY = 'meta';
export const NAME = 'a';
export const SUMMARIES = 'h';
export const BLOCK = 'r';
export const STATE = 's';

const scratch = Buffer.alloc(11);

export function seriesKey(kind: string, id: number): Key {
  scratch[0] = kind.charCodeAt(0);
  scratch.writeUInt32BE(id, 1);
  return scratch.toString('latin1', 0, 5);
}

export function timedKey(kind: string, id: number, time: number): Key {
  scratch[0] = kind.charCodeAt(0);
  scratch.writeUInt32BE(id, 1);
  scratch.writeUIntBE(time, 5, 6);
  return scratch.toString('latin1');
}

function numberIn(key: Key, start: number, end: number): number {
  let number = 0;
  for (let at = start; at < end; at++) number = number * 256 + key.charCodeAt(at);
  return number;
}

export const idOf = (key: Key): number => numberIn(key, 1, 5);
export const timeOf = (key: Key): number => numberIn(key, 5, 11);

export const allOf = (kind: string): KeyRange => ({ start: kind, end: `${kind}\xff` });

export const rangeOf = (kind: string, id: number): KeyRange => ({
  start: seriesKey(kind, id),
  end: seriesKey(kind, id + 1),
});
