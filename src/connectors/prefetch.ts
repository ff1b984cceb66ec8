import type { Inlet } from '../core/contracts.ts';
import { Feed, type Settler } from './feed.ts';
import type { Attempt } from './redialer.ts';

/** Brokers count what they send ahead in messages, and a thousand large ones would not fit a small box. */
const MAX_WAITING_BYTES = 32 << 20;

/** How many messages a broker may send ahead to one subscription, from one connection to the next. */
export class Prefetch {
  readonly #inlet: Inlet;
  readonly #store: { hurry(): void };
  readonly #wanted: () => number;
  #reduced: number | undefined;

  /** Without a configured count, it follows the routes' window up to the protocol's limit. */
  constructor(inlet: Inlet, store: { hurry(): void }, configured: number | undefined, limit: number) {
    this.#inlet = inlet;
    this.#store = store;
    this.#wanted = () => configured || Math.min(inlet.window, limit);
  }

  /** The count to ask for on a new connection, and the feed for what arrives on it. */
  open<Token>(attempt: Attempt, settler: Settler<Token>): { count: number; feed: Feed<Token> } {
    const count = this.#reduced ?? this.#wanted();
    this.#reduced = undefined;
    const feed: Feed<Token> = new Feed(this.#inlet, this.#store, {
      accept: (token) => attempt.over || settler.accept(token),
      refuse: (token) => attempt.over || settler.refuse(token),
      backedUp: (messages, bytes) => messages > 1 && bytes > MAX_WAITING_BYTES && void this.#reduce(feed, attempt),
    });
    attempt.onEnd(() => feed.close());
    return { count, feed };
  }

  /** Closing the subscription gives back what was waiting. What the routes have is settled first, or it would repeat. */
  async #reduce(feed: Pick<Feed<unknown>, 'close' | 'idle'>, attempt: Attempt): Promise<void> {
    const count = Math.ceil(feed.close().length / 2);
    this.#reduced = count;
    await feed.idle();
    attempt.fail(`the messages are large: subscribing again, for ${count} at a time`);
  }
}
