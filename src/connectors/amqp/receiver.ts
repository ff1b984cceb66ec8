import type { Inlet, Receiver } from '../../core/contracts.ts';
import { settledOrAborted } from '../../core/waiting.ts';
import type { PartContext } from '../connector.ts';
import type { Feed } from '../feed.ts';
import { Prefetch } from '../prefetch.ts';
import type { Attempt, Dialer } from '../redialer.ts';
import type { AmqpSession, Closable } from './session.ts';

/** The most that a 0.9.1 prefetch count can say. */
const MAX_PREFETCH = 65_535;

type Subscription = Pick<Feed<unknown>, 'close' | 'idle'>;

/** Keeps a subscription open on a session. Closing it gives whatever is unsettled back to the broker. */
export function amqpReceiver<Opened extends Closable>(
  { session, link }: PartContext<AmqpSession<Opened>>,
  configuredPrefetch: number,
  subscribe: (connection: Opened, attempt: Attempt, prefetch: Prefetch) => Promise<Subscription>,
): Receiver {
  let dialer: Dialer<Subscription> | undefined;
  return {
    start(inlet: Inlet): void {
      const prefetch = new Prefetch(inlet, configuredPrefetch, MAX_PREFETCH);
      dialer = session.attach(
        link,
        (connection, attempt) => subscribe(connection, attempt, prefetch),
        () => prefetch.ready(),
      );
      dialer.start();
    },
    async stop(deadline: AbortSignal): Promise<void> {
      dialer?.current?.close();
      const settling = dialer?.current?.idle();
      if (settling) await settledOrAborted(settling, deadline);
      await dialer?.stop(deadline);
    },
  };
}
