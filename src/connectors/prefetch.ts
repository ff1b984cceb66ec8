import type { Inlet, Pending } from '../core/contracts.ts';
import { Feed, type Settler } from './feed.ts';
import type { Attempt } from './redialer.ts';

/** Brokers count what they send ahead in messages, and a thousand large ones would not fit a small box. */
const MAX_WAITING_BYTES = 16 << 20;
/** This many small messages in a row undo a reduction, which would otherwise slow a distant link for good. */
const SMALL_RUN = 1000;
/** While a store has little room, each message that is taken may go back, and brokers count how often. */
const COUNT_AFTER_FULL_STORE = 10;

/** How many messages a broker may send ahead to one subscription, from one connection to the next. */
export class Prefetch {
  readonly #inlet: Inlet;
  readonly #wanted: () => number;
  readonly #maxBytes: number;
  #next: number | undefined;

  /**
   * Without a configured count, it follows the routes' window up to the protocol's limit. `subscriptions` is how many
   * the receiver has, which share its memory.
   */
  constructor(inlet: Inlet, configured: number | undefined, limit: number, subscriptions = 1) {
    this.#inlet = inlet;
    this.#wanted = () => configured || Math.min(inlet.window, limit);
    this.#maxBytes = MAX_WAITING_BYTES / subscriptions;
  }

  /**
   * Pending while messages cannot be stored. Subscribe only after that: a quorum queue deletes a message that it has had
   * back 20 times, and takes it back whenever its consumer times out.
   */
  ready(): Pending {
    const unblocked = this.#inlet.unblocked();
    if (unblocked) this.#next = Math.min(this.#wanted(), COUNT_AFTER_FULL_STORE);
    return unblocked;
  }

  /** The count to ask for on a new connection, and the feed for what arrives on it. */
  open<Token>(attempt: Attempt, settler: Settler<Token>): { count: number; feed: Feed<Token> } {
    const wanted = this.#wanted();
    const count = this.#next ?? wanted;
    this.#next = undefined;
    let small = 0;
    /** Closing the subscription gives back what was waiting. What the routes have is settled first, or it would repeat. */
    const reopen = async (why: string, next: number): Promise<void> => {
      this.#next = next;
      feed.close();
      await feed.idle();
      attempt.fail(`${why}: subscribing again, for ${next} at a time`);
    };
    const feed: Feed<Token> = new Feed(this.#inlet, {
      accept: (token) => attempt.over || settler.accept(token),
      discard: (token) => attempt.over || (settler.discard ?? settler.accept)(token),
      refuse: (token) => attempt.over || settler.refuse(token),
      arrived: ({ payload }, waiting, bytes) => {
        small = payload.length * wanted * 2 <= this.#maxBytes ? small + 1 : 0;
        if (waiting > 1 && bytes > this.#maxBytes) void reopen('the messages are large', Math.ceil(waiting / 2));
        else if (small === SMALL_RUN && count < wanted) void reopen('there is room for more', wanted);
      },
    });
    attempt.onEnd(() => feed.close());
    return { count, feed };
  }
}
