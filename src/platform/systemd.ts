import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Logger } from 'pino';
import type { Health } from '../core/contracts.ts';
import { describeError } from '../core/errors.ts';
import { SerialQueue } from '../core/serial-queue.ts';
import { ignore } from '../core/waiting.ts';
import { type ThrottledLog, throttled } from './log.ts';

const NOTIFY_TIMEOUT_MS = 10_000;
const START_EXTENSION_MS = 300_000;
const START_EXTENSION_INTERVAL_MS = 10_000;
const PINGS_PER_TIMEOUT = 3;
/** How often STATUS is refreshed when no watchdog sets the pace. */
const STATUS_INTERVAL_MS = 30_000;

export interface Supervised {
  health(): Health;
  statusLine(health: Health): string;
}

const notify = (assignments: string[]): Promise<unknown> =>
  promisify(execFile)('systemd-notify', assignments, { timeout: NOTIFY_TIMEOUT_MS });

/** For work at start that may outlast the unit's time limit, such as a repair. Killed half way, it would never finish. */
export async function withoutStartTimeout<T>(status: string, work: () => Promise<T>): Promise<T> {
  const assignments = [`EXTEND_TIMEOUT_USEC=${START_EXTENSION_MS * 1000}`, `STATUS=${status}`];
  const extend = (): unknown => process.env.NOTIFY_SOCKET && notify(assignments).catch(ignore);
  const timer = setInterval(extend, START_EXTENSION_INTERVAL_MS);
  try {
    return await work();
  } finally {
    clearInterval(timer);
  }
}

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
  readonly #service: Supervised;
  readonly #log: ThrottledLog;
  readonly #watchdogMs = watchdogTimeoutMs();
  #active = false;
  readonly #notices = new SerialQueue();
  #timer: NodeJS.Timeout | undefined;

  constructor(service: Supervised, log: Logger) {
    this.#service = service;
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
    return this.#notify(() => {
      const health = this.#service.health();
      if (health.status === 'not_running') return [];
      const alive = health.status !== 'unhealthy';
      if (!alive) this.#log.warn('stuck', { cause: health.causes[0]?.message }, 'routing is stuck');
      const ping = alive && this.#watchdogMs ? ['WATCHDOG=1'] : [];
      return [...assignments, ...ping, `STATUS=${this.#service.statusLine(health)}`];
    });
  }

  stopping(): Promise<void> {
    const sent = this.#notify(() => ['STOPPING=1', 'STATUS=Finishing deliveries']);
    this.#active = false;
    clearTimeout(this.#timer);
    return sent;
  }

  /** One at a time, or READY could overtake the RELOADING before it. */
  #notify(compose: () => string[]): Promise<void> {
    if (!this.#active) return this.#notices.idle();
    return this.#notices
      .run(async () => {
        const assignments = compose();
        if (assignments.length > 0) await notify(assignments);
      })
      .catch((error: unknown) => this.#log.warn('notify', { cause: describeError(error) }, 'cannot notify systemd'));
  }
}
