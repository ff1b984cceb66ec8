import { waitFor } from '../../test/support/wait.ts';

/** Long enough for a restart and a reload in between, on a machine that is busy with other work. */
const PATIENCE_MS = 180_000;

export const eventually = <T>(check: () => T | Promise<T>, what: string): Promise<NonNullable<T>> =>
  waitFor(check, what, PATIENCE_MS);
