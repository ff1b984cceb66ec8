import { OperatorError } from '../../core/errors.ts';
import { clockMark, correctStoredTime, wallNow } from '../../core/wall-clock.ts';
import type { HistoryFile } from './file.ts';
import { META_KEY } from './keys.ts';
import { FINAL } from './rows.ts';

export const FORMAT_VERSION = 1;
const MARKS_KEPT = 200;

/** The one record about the file as a whole. */
export interface Meta {
  format: number;
  nextId: number;
  /** The last journal frame that a whole checkpoint has covered. */
  checkpointed: number;
  /** The time by which readings age. It follows the wall clock, and never jumps with it. */
  agedTo: number;
  /** The settings of unconfirmed clocks that readings were timed by, oldest first. */
  marks: [origin: number, mark: string][];
  /** The boot in which a gateway has the file open. Absent after a clean stop. */
  openIn?: string | undefined;
  /** What the last repair found, until someone dismisses it. */
  repair?: string | undefined;
}

export function readMeta(file: HistoryFile): Meta {
  const meta = file.getJson<Meta>(META_KEY);
  if (!meta) return { format: FORMAT_VERSION, nextId: 1, checkpointed: 0, agedTo: wallNow(), marks: [] };
  if (meta.format <= FORMAT_VERSION) return meta;
  throw new OperatorError(
    `${file.path} has format ${meta.format}, and this edgebridge reads up to ${FORMAT_VERSION}: upgrade edgebridge, or restore an older backup`,
  );
}

/** The origin of a time that is read from the unconfirmed clock now. */
export function currentOrigin(meta: Meta): number {
  const latest = meta.marks[meta.marks.length - 1];
  const origin = latest?.[0] ?? FINAL;
  if (latest?.[1] === clockMark()) return origin;
  meta.marks = [...meta.marks.slice(1 - MARKS_KEPT), [origin + 1, clockMark()]];
  return origin + 1;
}

/** What to add to a time of this origin, and whether a later step of the clock could move it again. */
export function correctionOf({ marks }: Meta, origin: number): { by: number; provisional: boolean } {
  const mark = origin > FINAL ? marks.findLast(([known]) => known === origin)?.[1] : undefined;
  if (mark === undefined) return { by: 0, provisional: false };
  const { time, provisional } = correctStoredTime(0, mark);
  return { by: time, provisional };
}
