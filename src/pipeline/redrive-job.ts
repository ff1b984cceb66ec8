import { randomBytes } from 'node:crypto';
import { describeError } from '../core/errors.ts';
import { MAX_DEAD_LETTER_IDS } from '../core/limits.ts';
import type { RedriveResult } from '../core/redrive-result.ts';
import type { DeadLetterFilter, DeadLetters } from '../store/dead-letters.ts';

const ERRORS_KEPT = 1000;

export interface RedriveProgress extends RedriveResult {
  id: string;
  state: 'running' | 'done' | 'cancelled';
  /** How many matched at the start. */
  total: number;
  started_at: string;
  finished_at?: string | undefined;
}

/** Redrives every match of a filter, oldest first, whether or not anyone stays to watch. */
export class RedriveJob {
  readonly progress: RedriveProgress;
  #cancelled = false;

  /** `filter.through` keeps letters that fail again, or arrive meanwhile, from making it endless. */
  constructor(
    deadLetters: DeadLetters,
    filter: DeadLetterFilter & { through: string },
    redrive: (ids: string[]) => Promise<RedriveResult>,
  ) {
    this.progress = {
      id: randomBytes(6).toString('hex'),
      state: 'running',
      total: deadLetters.tally(filter).reduce((total, { count }) => total + count, 0),
      redriven: 0,
      failed: 0,
      errors: [],
      started_at: new Date().toISOString(),
    };
    void this.#run(deadLetters, filter, redrive)
      .catch((error) => {
        this.progress.errors.unshift({ id: '', error: describeError(error) });
        this.cancel();
      })
      .then(() => {
        this.progress.state = this.#cancelled ? 'cancelled' : 'done';
        this.progress.finished_at = new Date().toISOString();
      });
  }

  /** What is on its way still ends first. */
  cancel(): void {
    this.#cancelled = true;
  }

  async #run(
    deadLetters: DeadLetters,
    filter: DeadLetterFilter,
    redrive: (ids: string[]) => Promise<RedriveResult>,
  ): Promise<void> {
    const { progress } = this;
    const ids: string[] = [];
    const send = async (): Promise<void> => {
      const { redriven, failed, errors } = await redrive(ids.splice(0));
      progress.redriven += redriven;
      progress.failed += failed;
      progress.errors.push(...errors.slice(0, ERRORS_KEPT - progress.errors.length));
    };
    for await (const { id } of deadLetters.scan(filter)) {
      if (this.#cancelled) return;
      if (ids.push(id) === MAX_DEAD_LETTER_IDS) await send();
    }
    if (!this.#cancelled) await send();
  }
}
