import { diffArrays } from 'diff';

export const CLASH_START = '<<<<<<< your edit';
const CLASH_MIDDLE = '======= is above, and the newer config is below';
const CLASH_END = '>>>>>>> keep one, and delete these three marks';
const DIFF_TIMEOUT_MS = 2000;

/** For each line of `base` that `changed` has kept, where it is there. */
function keptLines(base: string[], changed: string[]): Map<number, number> {
  const kept = new Map<number, number>();
  let [from, to] = [0, 0];
  for (const { added, removed, count } of diffArrays(base, changed, { timeout: DIFF_TIMEOUT_MS }) ?? []) {
    for (let line = 0; line < count && !added && !removed; line++) kept.set(from + line, to + line);
    if (!added) from += count;
    if (!removed) to += count;
  }
  return kept;
}

const isSame = (one: string[], other: string[]): boolean =>
  one.length === other.length && one.every((line, at) => line === other[at]);

function choose(base: string[], mine: string[], theirs: string[]): string[] {
  if (isSame(mine, base) || isSame(mine, theirs)) return theirs;
  return isSame(theirs, base) ? mine : [CLASH_START, ...mine, CLASH_MIDDLE, ...theirs, CLASH_END];
}

/** Joins two edits of one text. Where both changed the same or neighbouring lines, it gives both, between marks. */
export function merge(baseText: string, myText: string, theirText: string): string {
  const [base = [], mine = [], theirs = []] = [baseText, myText, theirText].map((text) => text.split('\n'));
  const [inMine, inTheirs] = [keptLines(base, mine), keptLines(base, theirs)];
  const pieces: string[][] = [];
  let [baseFrom, myFrom, theirFrom] = [0, 0, 0];
  for (const [at, line] of base.entries()) {
    const [myAt, theirAt] = [inMine.get(at), inTheirs.get(at)];
    if (myAt === undefined || theirAt === undefined) continue;
    pieces.push(choose(base.slice(baseFrom, at), mine.slice(myFrom, myAt), theirs.slice(theirFrom, theirAt)), [line]);
    [baseFrom, myFrom, theirFrom] = [at + 1, myAt + 1, theirAt + 1];
  }
  return [...pieces.flat(), ...choose(base.slice(baseFrom), mine.slice(myFrom), theirs.slice(theirFrom))].join('\n');
}
