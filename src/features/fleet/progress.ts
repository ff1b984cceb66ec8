// How a site's state reads, for the site, the command line and the console alike.
import type { Outcome, Site } from './shapes.ts';

const FAILURES = ['refused', 'conflict', 'rolled_back', 'failed'];

export const hasFailed = (outcome: Outcome | null | undefined): boolean => FAILURES.includes(outcome?.state ?? '');

export const hasEnded = (outcome: Outcome): boolean => outcome.state === 'confirmed' || hasFailed(outcome);

export function describeOutcome({ state, percent, cause }: Pick<Outcome, 'state' | 'percent' | 'cause'>): string {
  const words = state === 'conflict' ? 'not applied' : state.replaceAll('_', ' ');
  return `${words}${percent === undefined ? '' : ` ${percent}%`}${cause ? `: ${cause}` : ''}`;
}

/** What an operator should know of a site, beside its health. */
export function notesOn({ causes = [], edited_locally, last_update, system_update, rejected }: Site): string[] {
  const unless = (name: string, outcome: Outcome | null | undefined): string[] =>
    outcome && outcome.state !== 'confirmed' ? [`${name} ${describeOutcome(outcome)}`] : [];
  return [
    ...causes.map((code) => code.replaceAll('_', ' ')),
    ...(edited_locally ? ['edited on the box'] : []),
    ...unless('push', last_update),
    ...unless('update', system_update),
    ...(rejected ? [`ignored an order: ${rejected.cause}`] : []),
  ];
}
