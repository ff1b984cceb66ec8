import type { Logger } from 'pino';
import type { Metrics } from '../core/metrics.ts';
import type { Refusal } from '../core/refusal.ts';
import { throttled } from '../platform/log.ts';
import type { ClientView, RefusalView } from './shapes.ts';

const ROWS = 200;
const LONGEST_TEXT = 300;
const LOG_AGAIN_AFTER_MS = 10_000;
/** Clients choose their own ids, so a limit for each client alone would not bound the log. */
const LINES_PER_PERIOD = 50;

/** Clients choose these texts, up to 64 KiB each. */
export function shorten<Text extends string | undefined>(text: Text): Text {
  return (text && text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}…` : text) as Text;
}

/** Counts, logs and remembers who was refused and why. */
export class RefusalLog {
  readonly #log: ReturnType<typeof throttled>;
  readonly #metrics: Metrics;
  readonly #rows = new Map<string, RefusalView>();
  readonly #logged = new Set<string>();
  #periodEnd = 0;

  constructor(log: Logger, metrics: Metrics) {
    this.#log = throttled(log);
    this.#metrics = metrics;
  }

  add(who: ClientView, { code: cause, message }: Refusal): void {
    this.#metrics.counter('broker_refusals_total', 'What the broker refused, by cause.', { cause }).value++;
    const fields = {
      ...who,
      client_id: shorten(who.client_id),
      user: shorten(who.user),
      cause,
      detail: shorten(message),
    };
    const key = JSON.stringify([cause, who.address, fields.client_id, fields.user]);
    const count = (this.#rows.get(key)?.count ?? 0) + 1;
    this.#rows.delete(key);
    this.#rows.set(key, { ...fields, count, last_at: new Date().toISOString() });
    if (this.#rows.size > ROWS) this.#rows.delete(this.#rows.keys().next().value as string);
    this.#log.warn(this.#logKey(key, cause), fields, 'client refused');
  }

  /** Newest first. */
  list(): RefusalView[] {
    return [...this.#rows.values()].reverse();
  }

  #logKey(key: string, cause: string): string {
    if (performance.now() > this.#periodEnd) {
      this.#periodEnd = performance.now() + LOG_AGAIN_AFTER_MS;
      this.#logged.clear();
    }
    if (this.#logged.size < LINES_PER_PERIOD) this.#logged.add(key);
    return this.#logged.has(key) ? key : cause;
  }
}
