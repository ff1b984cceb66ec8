import type * as z from 'zod';
import type { Pending } from '../../core/contracts.ts';
import type { Message } from '../../core/message.ts';

/** Hands a message to the next step. It never throws. */
export type Emit = (message: Message) => Pending;

/** Steps are synchronous, so messages leave a chain in the order in which they entered it. */
export interface Step {
  /**
   * Emits none, one or many, and returns what the source must wait for. To fail, it throws before it emits anything,
   * and the message becomes a dead letter.
   */
  process(message: Message, emit: Emit): Pending;
  /** Runs in place of `process` for a retained message that only refills a snapshot. */
  recall?(message: Message, emit: Emit): void;
  /** Releases whatever it holds. */
  flush?(): void;
  /** What `explain` says beside the output of a new step that has processed this message. */
  remark?(message: Message): string | undefined;
  /** A message cannot safely pass it twice, so a dead letter from a later step is redriven from here on. */
  readonly once?: boolean;
}

export interface StepContext {
  /** Emits a message that no source is waiting for. It waits for room if a store is full. */
  release(message: Message): void;
}

/** What a step's `index.ts` exports. It is loaded only once a config names the step. */
export interface StepModule {
  /** Loads what only some of its options need. */
  load?(options: never): Promise<void>;
  create(options: never, context: StepContext): Step;
}

/** What a step's `spec.ts` exports as `spec`. */
export interface StepSpec<Options> {
  /** The value of the step's key. Its output is plain data, which a reload compares. */
  schema: z.ZodType<Options>;
  /** The options in a few words, for `explain` and the console. */
  summarize(options: Options): string;
}
