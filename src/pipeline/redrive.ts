import { describeError } from '../core/errors.ts';
import type { RedriveResult } from '../core/redrive-result.ts';
import { settledOrAborted } from '../core/waiting.ts';
import type { DeadLetter, DeadLetters } from '../store/dead-letters.ts';

const TIMEOUT_MS = 30_000;

/** Sends in the order given and deletes each entry only once it is delivered, so a crash repeats and never loses. */
export async function redriveAll(
  ids: readonly string[],
  deadLetters: DeadLetters,
  send: (letter: DeadLetter) => Promise<void>,
): Promise<RedriveResult> {
  const failures = new Map(ids.map((id) => [id, `no answer within ${TIMEOUT_MS / 1000} s; the entry is kept`]));
  const total = failures.size;
  const redrives = [...failures.keys()].map(async (id) => {
    try {
      const letter = deadLetters.get(id);
      if (!letter) throw new Error('there is no such dead letter');
      await send(letter);
      await deadLetters.remove([id]);
      failures.delete(id);
    } catch (error) {
      failures.set(id, describeError(error));
    }
  });
  await settledOrAborted(Promise.all(redrives), AbortSignal.timeout(TIMEOUT_MS));
  const errors = [...failures].map(([id, error]) => ({ id, error }));
  return { redriven: total - errors.length, failed: errors.length, errors };
}
