import { describeError } from '../core/errors.ts';
import type { RedriveResult } from '../core/redrive-result.ts';
import { settledOrAborted } from '../core/waiting.ts';
import type { DeadLetter, DeadLetters } from '../store/dead-letters.ts';

const TIMEOUT_MS = 30_000;
/** How much payload one batch holds in memory. */
const BATCH_BYTES = 8 << 20;

/** Sends in the order given and deletes each entry only once it is delivered, so a crash repeats and never loses. */
export async function redriveAll(
  ids: readonly string[],
  deadLetters: DeadLetters,
  send: (letter: DeadLetter) => Promise<void>,
): Promise<RedriveResult> {
  const failures = new Map(ids.map((id) => [id, `no answer within ${TIMEOUT_MS / 1000} s; the entry is kept`]));
  const total = failures.size;
  let batch: Promise<void>[] = [];
  let bytes = 0;
  const redrive = async (id: string): Promise<void> => {
    try {
      const letter = deadLetters.get(id);
      if (!letter) throw new Error('there is no such dead letter');
      bytes += letter.message.payload.length;
      await send(letter);
      await deadLetters.remove([id]);
      failures.delete(id);
    } catch (error) {
      failures.set(id, describeError(error));
    }
  };
  for (const [index, id] of [...failures.keys()].entries()) {
    batch.push(redrive(id));
    if (bytes < BATCH_BYTES && index < total - 1) continue;
    await settledOrAborted(Promise.all(batch), AbortSignal.timeout(TIMEOUT_MS));
    [batch, bytes] = [[], 0];
  }
  const errors = [...failures].map(([id, error]) => ({ id, error }));
  return { redriven: total - errors.length, failed: errors.length, errors };
}
