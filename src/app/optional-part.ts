import type { Change } from '../core/contracts.ts';
import { deadlineIn } from '../core/deadline.ts';

/** What a part gets to say goodbye in, once its messages have drained. */
export const CLOSE_TIMEOUT_MS = 2000;

/** A part that exists only while the config wants it. A reload that fails leaves it as it was. */
export class OptionalPart<Part extends { stop(deadline: AbortSignal): Promise<void> }> {
  current: Part | undefined;
  readonly #create: () => Promise<Part>;

  constructor(create: () => Promise<Part>) {
    this.#create = create;
  }

  /** `next` is the part once the change is committed. The one that it drops is stopped by `afterCommit`. */
  async prepare(wanted: boolean): Promise<Change & { next: Part | undefined }> {
    const old = this.current;
    const next = wanted ? (old ?? (await this.#create())) : undefined;
    const stopIfReplaced = async (part: Part | undefined): Promise<void> => {
      if (old !== next) await part?.stop(deadlineIn(CLOSE_TIMEOUT_MS));
    };
    return {
      next,
      commit: () => {
        this.current = next;
      },
      afterCommit: () => stopIfReplaced(old),
      abort: () => stopIfReplaced(next),
    };
  }
}
