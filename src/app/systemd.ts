import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Logger } from 'pino';
import { describeError } from '../core/errors.ts';
import { type ThrottledLog, throttled } from '../platform/log.ts';
import { assessHealth, type Operation, statusLine } from './health.ts';

const NOTIFY_TIMEOUT_MS = 10_000;
const PINGS_PER_TIMEOUT = 3;
/** How often STATUS is refreshed when no watchdog sets the pace. */
const STATUS_INTERVAL_MS = 30_000;

function watchdogTimeoutMs(): number | undefined {
  const { WATCHDOG_USEC, WATCHDOG_PID } = process.env;
  if (WATCHDOG_PID && Number(WATCHDOG_PID) !== process.pid) return undefined;
  return Number(WATCHDOG_USEC) / 1000 || undefined;
}

/**
 * Tells systemd how the gateway is, and does nothing when systemd did not start it. It runs the `systemd-notify`
 * program, since Node has no Unix datagram sockets and the npm package of that name cannot send WATCHDOG=1.
 */
export class Systemd {
  readonly #operation: Operation;
  readonly #log: ThrottledLog;
  readonly #watchdogMs = watchdogTimeoutMs();
  #active = false;
  #sending: Promise<void> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;

  constructor(operation: Operation, log: Logger) {
    this.#operation = operation;
    this.#log = throttled(log);
  }

  started(): void {
    this.#active = Boolean(process.env.NOTIFY_SOCKET);
    if (!this.#active) return;
    this.ready();
    const tick = (): Promise<unknown> => this.report().then(() => this.#active && this.#timer?.refresh());
    this.#timer = setTimeout(tick, this.#watchdogMs ? this.#watchdogMs / PINGS_PER_TIMEOUT : STATUS_INTERVAL_MS);
  }

  ready(): void {
    this.report('READY=1');
  }

  reloading(): void {
    // hrtime is CLOCK_MONOTONIC, by which systemd tells that this answers its signal.
    this.#notify(() => ['RELOADING=1', `MONOTONIC_USEC=${process.hrtime.bigint() / 1000n}`]);
  }

  /** Refreshes STATUS, and feeds the watchdog if messages can pass through routing. */
  report(...assignments: string[]): Promise<void> {
    return this.#notify(async () => {
      const health = await assessHealth(this.#operation);
      if (health.status === 'not_running') return [];
      const alive = health.status !== 'unhealthy';
      if (!alive) this.#log.warn('stuck', { cause: health.causes[0]?.message }, 'routing is stuck');
      const ping = alive && this.#watchdogMs ? ['WATCHDOG=1'] : [];
      return [...assignments, ...ping, `STATUS=${statusLine(this.#operation, health)}`];
    });
  }

  stopping(): Promise<void> {
    const sent = this.#notify(() => ['STOPPING=1', 'STATUS=Finishing deliveries']);
    this.#active = false;
    clearTimeout(this.#timer);
    return sent;
  }

  /** One at a time, or READY could overtake the RELOADING before it. */
  #notify(compose: () => string[] | Promise<string[]>): Promise<void> {
    if (!this.#active) return this.#sending;
    this.#sending = this.#sending
      .then(compose)
      .then(async (assignments) => {
        if (assignments.length > 0)
          await promisify(execFile)('systemd-notify', assignments, { timeout: NOTIFY_TIMEOUT_MS });
      })
      .catch((error: unknown) => this.#log.warn('notify', { cause: describeError(error) }, 'cannot notify systemd'));
    return this.#sending;
  }
}
