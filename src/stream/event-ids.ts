import { RUN_ID } from '../core/message.ts';

// One count runs through every stream, so that a single id says how far a reader got in any number of them.
let last = 0;

export const ID_PREFIX = `${RUN_ID}.`;

export const lastSequence = (): number => last;
export const nextSequence = (): number => ++last;

/** The sequence number of an id of this run, or else whether the id can have come from another run. */
export function parseEventId(id: string): number | 'earlier_run' | 'unknown' {
  const [, run, digits] = /^([\w-]{8})\.(\d{1,15})$/.exec(id) ?? [];
  if (run !== RUN_ID) return run === undefined ? 'unknown' : 'earlier_run';
  return Number(digits) <= last ? Number(digits) : 'unknown';
}
