import { MAX_IN_FLIGHT } from './limits.ts';

const FIRST_WINDOW = 200;
const LEAST_WINDOW = 20;
const PROMPT_MS = 2000;

/**
 * How far an outbox should run ahead of acknowledgements: enough to fill a fast, distant link, and on a slow one only
 * what passes in a couple of seconds, so that nothing times out while it waits its turn.
 */
export class Pace {
  window = FIRST_WINDOW;

  reset(): void {
    this.window = FIRST_WINDOW;
  }

  acknowledged(afterMs: number): void {
    this.window =
      afterMs < PROMPT_MS ? Math.min(this.window + 1, MAX_IN_FLIGHT) : Math.max(this.window - 1, LEAST_WINDOW);
  }
}
