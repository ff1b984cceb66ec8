import { setTimeout as sleep } from 'node:timers/promises';
import { type Backoff, backoffDelay } from '../core/backoff.ts';
import type { Link } from '../core/link.ts';
import { ignore } from '../core/waiting.ts';
import type { ReconnectOptions } from './reconnect-schema.ts';

/** A connection that ends sooner counts as a failed attempt, so that a server that accepts and then drops is not hammered. */
const STABLE_MS = 10_000;

export function backoffOf({
  reconnect_delay,
  reconnect_max_delay,
  reconnect_multiplier = 2,
}: ReconnectOptions): Backoff {
  return {
    initial_interval: reconnect_delay,
    max_interval: Math.max(reconnect_delay, reconnect_max_delay),
    multiplier: reconnect_multiplier,
    jitter: 0.2,
  };
}

/**
 * Connects again and again until `stopping` aborts. `connect` marks the link up once it is, and resolves or rejects
 * with the cause when the connection has ended or the attempt has failed.
 */
export async function keepConnected(
  link: Link,
  backoff: Backoff,
  stopping: AbortSignal,
  connect: () => Promise<unknown>,
): Promise<void> {
  for (let failures = 0; !stopping.aborted; ) {
    const began = performance.now();
    const cause = await connect().catch((error: unknown) => error);
    if (stopping.aborted) return;
    failures = link.state === 'up' && performance.now() - began > STABLE_MS ? 1 : failures + 1;
    link.down(cause);
    await sleep(backoffDelay(backoff, failures), undefined, { signal: stopping }).catch(ignore);
  }
}
