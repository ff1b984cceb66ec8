import type { PartContext } from '../connectors/connector.ts';
import type { Feed } from '../connectors/feed.ts';
import type { Attempt } from '../connectors/redialer.ts';
import type { Dialer } from '../connectors/remote-sender.ts';
import type { Inlet, Receiver } from '../core/contracts.ts';
import { settledOrAborted } from '../core/waiting.ts';
import type { AmqpSession, Connection } from './session.ts';

/** The most that a 0.9.1 prefetch count can say. */
const MAX_WINDOW = 65_535;

type Subscription = Pick<Feed<unknown>, 'close' | 'idle'>;

type Subscribe<Opened> = (connection: Opened, attempt: Attempt, inlet: Inlet, window: number) => Promise<Subscription>;

/** Keeps a subscription open on a session. Closing it gives whatever is unsettled back to the broker. */
export class AmqpReceiver<Opened extends Connection> implements Receiver {
  readonly #attach: (inlet: Inlet) => Dialer<Subscription>;
  #dialer: Dialer<Subscription> | undefined;

  /** A `prefetch` of 0 follows the route's window. */
  constructor({ session, link }: PartContext<AmqpSession<Opened>>, prefetch: number, subscribe: Subscribe<Opened>) {
    this.#attach = (inlet) =>
      session.attach(link, (connection, attempt) =>
        subscribe(connection, attempt, inlet, prefetch || Math.min(inlet.window, MAX_WINDOW)),
      );
  }

  start(inlet: Inlet): void {
    this.#dialer = this.#attach(inlet);
    this.#dialer.start();
  }

  async stop(deadline: AbortSignal): Promise<void> {
    const feed = this.#dialer?.current;
    feed?.close();
    const settling = feed?.idle();
    if (settling) await settledOrAborted(settling, deadline);
    await this.#dialer?.stop(deadline);
  }
}
