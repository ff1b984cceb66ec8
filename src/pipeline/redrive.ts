import { describeError, OperatorError } from '../core/errors.ts';
import type { RedriveResult } from '../core/redrive-result.ts';
import { settledOrAborted } from '../core/waiting.ts';
import type { DeadLetter, DeadLetters } from '../store/dead-letters.ts';

const TIMEOUT_MS = 30_000;
/** How much payload one batch holds in memory. */
const BATCH_BYTES = 8 << 20;

/** Resolves once the letter is delivered or stored, or with an error if it has become a new dead letter. Rejects if it must stay. */
export type Resend = (letter: DeadLetter, toRoute: string | undefined) => Promise<Error | undefined>;

/** Sends dead letters again. It deletes each only once that has ended, so a crash repeats and never loses. */
export class Redriver {
  readonly #deadLetters: DeadLetters;
  readonly #resend: Resend;
  /** An id stays here until its send has ended, even if the caller has stopped waiting. */
  readonly #underWay = new Set<string>();

  constructor(deadLetters: DeadLetters, resend: Resend) {
    this.#deadLetters = deadLetters;
    this.#resend = resend;
  }

  /** In the order given. */
  async redrive(ids: readonly string[], toRoute?: string): Promise<RedriveResult> {
    const failures = new Map(ids.map((id) => [id, `no answer within ${TIMEOUT_MS / 1000} s; the entry is kept`]));
    const total = failures.size;
    let batch: Promise<unknown>[] = [];
    let bytes = 0;
    for (const [index, id] of [...failures.keys()].entries()) {
      const letter = this.#deadLetters.get(id);
      bytes += letter?.message.payload.length ?? 0;
      batch.push(
        this.#redriveOne(letter, toRoute).then(
          () => failures.delete(id),
          (error) => failures.set(id, describeError(error)),
        ),
      );
      if (bytes < BATCH_BYTES && index < total - 1) continue;
      await settledOrAborted(Promise.all(batch), AbortSignal.timeout(TIMEOUT_MS));
      [batch, bytes] = [[], 0];
    }
    const errors = [...failures].map(([id, error]) => ({ id, error }));
    return { redriven: total - errors.length, failed: errors.length, errors };
  }

  async #redriveOne(letter: DeadLetter | undefined, toRoute: string | undefined): Promise<void> {
    if (!letter) throw new OperatorError('there is no such dead letter');
    if (this.#underWay.has(letter.id)) throw new OperatorError('another redrive is sending it');
    this.#underWay.add(letter.id);
    try {
      const failedAgain = await this.#resend(letter, toRoute);
      await this.#deadLetters.remove([letter.id]);
      if (failedAgain) throw failedAgain;
    } finally {
      this.#underWay.delete(letter.id);
    }
  }
}
