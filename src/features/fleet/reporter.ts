import { describeError, RejectedError } from '../../core/errors.ts';
import { ignore } from '../../core/waiting.ts';
import type { SiteStatus } from './shapes.ts';
import type { Leaf } from './topics.ts';

export const CHECK_EVERY_MS = 1000;
export const PULSE_MS = 2 * 3_600_000;
/** A site whose state keeps changing reports this many changes at once, and then one for each `REFILL_MS`. */
const BURST = 10;
const REFILL_MS = 60_000;
/** A backlog below this comes and goes with ordinary traffic. */
const QUIET_BACKLOG = 100;

interface Outlet {
  /** Undefined while the gateway is starting or stopping. */
  status(): SiteStatus | undefined;
  retain(leaf: Leaf, payload: Buffer): Promise<void>;
}

/** Differs when the centre should be told. A backlog counts when it has doubled or halved. */
function gist({ at: _, backlog = 0, ...rest }: SiteStatus): string {
  return JSON.stringify([rest, backlog < QUIET_BACKLOG ? 0 : Math.floor(Math.log2(backlog))]);
}

/** A refused push's list of problems is for whoever waits for it, and too long to repeat for months. */
function brief(status: SiteStatus): SiteStatus {
  return { ...status, last_update: status.last_update && { ...status.last_update, problems: undefined } };
}

/** Publishes a site's status when it changes, and at a slow pulse. */
export class Reporter {
  /** Why the broker refuses the status, if it does. */
  refusal: string | undefined;
  readonly #outlet: Outlet;
  readonly #timer = setInterval(() => this.#check(), CHECK_EVERY_MS).unref();
  #told: string | undefined;
  #allowance = BURST;
  /** Counted in checks, so that no step of a clock matters. */
  #untilPulse = PULSE_MS;
  #untilRepeat = Number.POSITIVE_INFINITY;

  constructor(outlet: Outlet) {
    this.#outlet = outlet;
  }

  /** `lateWillMs`: for how long a broker may still publish the will of a connection before this one. */
  connected(lateWillMs: number): void {
    this.#allowance = Math.max(this.#allowance, BURST / 2);
    this.#untilRepeat = lateWillMs;
    this.#told = undefined;
    this.tell();
  }

  /** At once, whatever the allowance. */
  tell(): void {
    this.publish().catch(ignore);
  }

  /** Resolves once the broker has acknowledged it. */
  async publish(status = this.#outlet.status()): Promise<void> {
    if (!status) throw new Error('the gateway is not running');
    this.#told = gist(status);
    this.#untilPulse = PULSE_MS;
    await this.#send(status);
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  async #send(status: SiteStatus): Promise<void> {
    const payload = Buffer.from(JSON.stringify(status));
    // A config on trial is gone if the site is, so it has no place in the last report.
    const leaves: Leaf[] = status.last_update?.state === 'on_trial' ? ['status'] : ['report', 'status'];
    try {
      await Promise.all(leaves.map((leaf) => this.#outlet.retain(leaf, payload)));
      this.refusal = undefined;
    } catch (error) {
      this.#told = undefined;
      if (error instanceof RejectedError) this.refusal = describeError(error);
      throw error;
    }
  }

  #check(): void {
    this.#allowance = Math.min(BURST, this.#allowance + CHECK_EVERY_MS / REFILL_MS);
    this.#untilPulse -= CHECK_EVERY_MS;
    this.#untilRepeat -= CHECK_EVERY_MS;
    const status = this.#allowance >= 1 ? this.#outlet.status() : undefined;
    if (!status) return;
    if (this.#untilRepeat <= 0 || gist(status) !== this.#told) {
      if (this.#untilRepeat <= 0) this.#untilRepeat = Number.POSITIVE_INFINITY;
      this.#allowance--;
      this.publish(status).catch(ignore);
    } else if (this.#untilPulse <= 0) {
      this.#untilPulse = PULSE_MS;
      this.#send(brief(status)).catch(ignore);
    }
  }
}
