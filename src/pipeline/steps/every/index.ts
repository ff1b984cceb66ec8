import { steadyNow } from '../../../core/clock.ts';
import type { Pending } from '../../../core/contracts.ts';
import { type Message, NO_HEADERS } from '../../../core/message.ts';
import { wallNow } from '../../../core/wall-clock.ts';
import { quote } from '../../../match/describe.ts';
import { asNumber } from '../../../match/values.ts';
import { BoundedState } from '../bounded-state.ts';
import { payloadOf, requiredField } from '../payloads.ts';
import type { Emit, Step, StepContext } from '../step.ts';
import type { EveryOptions } from './spec.ts';

/** A window closes this long after its end, for the readings still on their way. It also spaces the sweeps. */
const GRACE_MS = 50;
/** A backlog's windows ended long ago. Each waits this long for more of its readings. */
const LATE_WAIT_MS = 5000;
const WINDOW_BYTES = 300;
const EMPTY = Buffer.alloc(0);

interface Window {
  readonly index: number;
  /** On the steady clock, so that setting the clock cannot hold it open. */
  readonly due: number;
  min: number;
  max: number;
  sum: number;
  last: number;
  count: number;
  /** The last reading, without its payload. */
  latest: Message;
  readonly bytes: number;
}

function summaryOf({ min, max, sum, last, count, latest }: Window): Message {
  // Fifteen digits hide the noise of adding doubles.
  const mean = Math.min(max, Math.max(min, Number((sum / count).toPrecision(15))));
  return latest.with({ id: `${latest.id}.w`, payload: payloadOf({ min, max, mean, last, count }) });
}

/** Sums readings up by their own times. Open windows are only in memory. */
class Every implements Step {
  readonly once = true;
  readonly #length: number;
  readonly #field: string;
  readonly #read: (message: Message) => unknown;
  readonly #context: StepContext;
  readonly #open = new BoundedState<Window>((window) => this.#context.release(summaryOf(window)));
  #timer: NodeJS.Timeout | undefined;
  #timerDue = Number.POSITIVE_INFINITY;

  constructor({ window, field }: EveryOptions, context: StepContext) {
    this.#length = window;
    this.#field = field;
    this.#read = requiredField(field);
    this.#context = context;
  }

  process(message: Message, emit: Emit): Pending {
    const open = this.#open.get(message.subject);
    if (message.deletes) {
      if (open) this.#close(open);
      return emit(message);
    }
    const value = this.#numberIn(message);
    const index = Math.floor(message.receivedAt / this.#length);
    const latest = message.with({ payload: EMPTY, headers: NO_HEADERS, expiresAt: undefined });
    if (open?.index === index) {
      open.min = Math.min(open.min, value);
      open.max = Math.max(open.max, value);
      open.sum += value;
      open.last = value;
      open.count++;
      open.latest = latest;
      return undefined;
    }
    if (open) this.#close(open);
    const left = (index + 1) * this.#length - wallNow();
    const due = steadyNow() + Math.min(left > 0 ? left : LATE_WAIT_MS, this.#length) + GRACE_MS;
    const first = { min: value, max: value, sum: value, last: value, count: 1 };
    this.#open.set(message.subject, { index, due, ...first, latest, bytes: WINDOW_BYTES });
    this.#wakeAt(due);
    return undefined;
  }

  /** An old value is no new reading. */
  recall(): void {}

  flush(): void {
    this.#closeUntil(Number.POSITIVE_INFINITY);
  }

  remark(): string {
    return "it is sent when its window ends, summed up with this subject's other readings";
  }

  #numberIn(message: Message): number {
    const found = this.#read(message);
    const number = asNumber(found);
    if (number === undefined) throw new Error(`it needs a number in ${this.#field}, but that is ${quote(found)}`);
    return Number(number);
  }

  #close(window: Window): void {
    this.#open.delete(window.latest.subject);
    this.#context.release(summaryOf(window));
  }

  #closeUntil(now: number): void {
    clearTimeout(this.#timer);
    this.#timerDue = Number.POSITIVE_INFINITY;
    let next = Number.POSITIVE_INFINITY;
    for (const window of [...this.#open.values()]) {
      if (window.due > now) next = Math.min(next, window.due);
      else if (this.#open.get(window.latest.subject) === window) this.#close(window);
    }
    this.#wakeAt(Math.max(next, now + GRACE_MS));
  }

  #wakeAt(due: number): void {
    if (due >= this.#timerDue) return;
    clearTimeout(this.#timer);
    this.#timerDue = due;
    this.#timer = setTimeout(() => this.#closeUntil(steadyNow() + GRACE_MS / 2), due - steadyNow()).unref();
  }
}

export const create = (options: EveryOptions, context: StepContext): Step => new Every(options, context);
