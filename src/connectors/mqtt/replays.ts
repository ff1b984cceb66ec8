import type { TopicTree } from '../../match/topic.ts';
import type { PublishPacket } from '../../protocol/mqtt/publish-packet.ts';

const EXPECT_FOR_MS = 60_000;
const MAX_TOPICS = 100_000;

/** `recall` it into snapshots only, or `skip` it because something newer has come on its topic. */
export type Replay = 'recall' | 'skip';

/**
 * Subscribing again makes a broker send its retained messages again, which refills the streams' snapshots. A resumed
 * session has had them before, so routing them would repeat old readings as new. In any doubt a message is routed.
 */
export class Replays {
  #filters: TopicTree<string> | undefined;
  #timer: NodeJS.Timeout | undefined;
  /** The topics heard on this connection, and whether each has had its one replay. */
  readonly #heard = new Map<string, boolean>();

  /** Called for each connection, with the filters that the broker holds and is about to be asked for again. */
  expect(filters: TopicTree<string> | undefined): void {
    clearTimeout(this.#timer);
    this.#heard.clear();
    this.#filters = filters?.empty ? undefined : filters;
    if (this.#filters) this.#timer = setTimeout(() => this.expect(undefined), EXPECT_FOR_MS).unref();
  }

  recognise({ topic, retain, dup }: PublishPacket): Replay | undefined {
    if (!this.#filters) return undefined;
    const replayed = this.#heard.get(topic);
    const replay = retain && !dup && !replayed && this.#filters.match(topic).length > 0;
    this.#heard.set(topic, replayed || replay);
    if (this.#heard.size > MAX_TOPICS) this.expect(undefined);
    if (!replay) return undefined;
    return replayed === undefined ? 'recall' : 'skip';
  }
}
