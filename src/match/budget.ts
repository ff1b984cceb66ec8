/** A condition or pattern that cannot be used. The message names the cause and suits a 400 reply. */
export class PatternError extends Error {
  override readonly name = 'PatternError';
}

/** Thrown when a match runs out of steps. It is shared, because capturing a stack trace is slow. */
export const BUDGET_SPENT: Error = new Error('the match needs more work than is allowed');

/** The steps that one match may still take. A step is about one comparison of two scalars. */
export class Budget {
  left = Number.POSITIVE_INFINITY;

  /** Call before doing the work. */
  spend(steps: number): void {
    this.left -= steps;
    if (this.left < 0) throw BUDGET_SPENT;
  }
}
