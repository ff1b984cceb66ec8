import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Pending } from '../../core/contracts.ts';
import { describeError, NoRoomError, OperatorError, StoreFullError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import { both, ignore } from '../../core/waiting.ts';
import { type ThrottledLog, throttled } from '../../platform/log.ts';
import type { DeadLetter } from '../../store/dead-letters.ts';
import type { RouteConfig, StepConfig } from '../model.ts';
import type { Cause } from '../outgoing.ts';
import { StoreBackpressure } from '../store-backpressure.ts';
import { createStep } from './load.ts';
import type { Step } from './step.ts';

export const STEP_FAILED = 'STEP_FAILED';

/** The rest of the route. */
export interface ChainOutput {
  forward(message: Message, backpressure: StoreBackpressure | undefined): Pending;
  reject(message: Message, cause: Cause, backpressure: StoreBackpressure | undefined): Pending;
}

/** A running step. A reload may move it to another chain, with its state. */
class Stage {
  readonly config: StepConfig;
  readonly step: Step;
  release: (message: Message) => void = ignore;

  constructor(config: StepConfig) {
    this.config = config;
    this.step = createStep(config, { release: (message) => this.release(message) });
  }
}

/** How one message goes through the chain. */
interface Passage {
  readonly backpressure: StoreBackpressure | undefined;
  /** Set in a redrive, where a failure leaves the old dead letter and makes no new one. */
  readonly redriving?: boolean;
}

/** The steps of one route of one config. */
export class StepChain {
  readonly route: RouteConfig;
  /** Set by the route, before any message comes. */
  output!: ChainOutput;
  readonly #stages: Stage[];
  readonly #warnings: ThrottledLog;
  /**
   * Released messages have no source that could send them again. They wait for room here if the source can wait too.
   * Local devices cannot, so theirs are counted as overflow.
   */
  readonly #released: StoreBackpressure;
  /** Its steps hold nothing back any longer. */
  #closed = false;
  #releasing: Pending;

  /** Takes over the steps of `previous` that are unchanged. The others send what they hold to the old destinations. */
  constructor(route: RouteConfig, previous: StepChain | undefined, log: Logger) {
    const { steps = [] } = route;
    const old = previous ? previous.#stages : [];
    const spare = new Set(old);
    this.route = route;
    this.#warnings = throttled(log);
    this.#released = previous ? previous.#released : new StoreBackpressure();
    this.#stages = steps.map((config) => {
      const kept = [...spare].find((stage) => isDeepStrictEqual(stage.config, config));
      return kept && spare.delete(kept) ? kept : new Stage(config);
    });
    // From the first difference on, a step may be fed other values, which must not be mixed with those that it holds.
    const firstChange = old.findIndex((stage, index) => stage !== this.#stages[index]);
    if (firstChange >= 0) for (const { step } of old.slice(firstChange)) step.flush?.();
    if (previous) previous.#closed = true;
    for (const [index, stage] of this.#stages.entries()) stage.release = this.#releaseAt(index + 1);
  }

  /** Never throws. */
  deliver(message: Message, backpressure: StoreBackpressure | undefined): Pending {
    if (backpressure) this.#released.waits = backpressure.waits;
    if (!this.#released.occupied) return this.#enter(message, backpressure);
    const attempt = (): Pending =>
      this.#released.occupied
        ? Promise.reject(new StoreFullError(`what the steps of route ${this.route.id} made is waiting for room`))
        : this.#enter(message, backpressure);
    return backpressure ? backpressure.run(this.#released, attempt) : attempt();
  }

  /** What the steps make of a retained message, for snapshots. A failure has had its dead letter already. */
  recall(message: Message, take: (message: Message) => void, index = 0): undefined {
    const step = this.#stages[index]?.step;
    if (!step) return void take(message);
    try {
      (step.recall ?? step.process).call(step, message, (out) => this.recall(out, take, index + 1));
    } catch {}
    return undefined;
  }

  /** Rejects if a step fails again. */
  redrive({ message, extra_info }: DeadLetter): Pending {
    const resume = extra_info?.resume_after;
    const index = resume === undefined ? 0 : this.#stages.findIndex((_, at) => this.#nameOf(at) === resume) + 1;
    if (resume !== undefined && index === 0)
      throw new OperatorError(`it came out of the step "${resume}", which the route no longer has`);
    return this.#run(index, message, index, message, { backpressure: undefined, redriving: true });
  }

  /** Done once all that the steps held has been sent or stored. */
  flush(): Pending {
    for (const { step } of this.#stages) step.flush?.();
    const releasing = this.#releasing;
    this.#releasing = undefined;
    return releasing;
  }

  /** As `flush`, and from now on nothing is held. */
  close(): Pending {
    this.#closed = true;
    return this.flush();
  }

  /** Gives up on what is waiting for room. */
  abandon(): void {
    this.#released.close();
  }

  #enter(message: Message, backpressure: StoreBackpressure | undefined): Pending {
    const pending = this.#run(0, message, 0, message, { backpressure });
    return this.#closed ? both(pending, this.flush()) : pending;
  }

  /** A failure stores `checkpoint`, which is what entered the step at `checkpointIndex`. */
  #run(index: number, message: Message, checkpointIndex: number, checkpoint: Message, passage: Passage): Pending {
    const stage = this.#stages[index];
    if (!stage) return this.output.forward(message, passage.backpressure);
    const { step, config } = stage;
    const next = index + 1;
    try {
      return step.process(message, (out) =>
        step.once
          ? this.#run(next, out, next, out, passage)
          : this.#run(next, out, checkpointIndex, checkpoint, passage),
      );
    } catch (error) {
      const reason = `step ${next} (${config.type}): ${describeError(error)}`;
      if (passage.redriving) return Promise.reject(new OperatorError(reason));
      const extra_info = checkpointIndex > 0 ? { resume_after: this.#nameOf(checkpointIndex - 1) } : undefined;
      const cause = { category: 'rejected', code: STEP_FAILED, reason, extra_info } as const;
      return this.output.reject(checkpoint, cause, passage.backpressure);
    }
  }

  /** A closure made in the constructor would share its variables, and so keep the chain of every earlier config. */
  #releaseAt(index: number): Stage['release'] {
    return (message) => this.#release(index, message);
  }

  #release(index: number, message: Message): void {
    const sent = this.#run(index, message, index, message, { backpressure: this.#released });
    sent?.catch((error: unknown) => error instanceof NoRoomError && error.drop());
    this.#releasing = both(this.#releasing, sent);
    this.#releasing?.catch((error) => {
      this.#releasing = undefined;
      this.#warnings.warn('lost', { route: this.route.id, cause: describeError(error) }, 'lost what a step held');
    });
  }

  /** Such as `split`, or `split 2` for the second: unlike a position, it survives most edits of the other steps. */
  #nameOf(index: number): string {
    const types = this.#stages.slice(0, index + 1).map(({ config }) => config.type);
    const count = types.filter((type) => type === types[index]).length;
    return count > 1 ? `${types[index]} ${count}` : `${types[index]}`;
  }
}
