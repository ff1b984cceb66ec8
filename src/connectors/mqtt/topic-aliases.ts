import type { TopicAlias } from '../../protocol/mqtt/encoded-packet.ts';

const MOST_ALIASES = 1024;
/** An alias that has gone unused for this many publishes, for each alias there is, passes to another topic. */
const IDLE_PUBLISHES = 50;

interface Assigned extends TopicAlias {
  topic: string;
  usedAt: number;
}

/**
 * The topic aliases of one connection to a broker. Evicting the least recently used would leave none in use where more
 * topics than aliases take turns.
 */
export class UplinkAliases {
  readonly #limit: number;
  readonly #byTopic = new Map<string, Assigned>();
  readonly #byNumber: Assigned[] = [];
  #publishes = 0;

  constructor(brokerMaximum: number) {
    this.#limit = Math.min(brokerMaximum, MOST_ALIASES);
  }

  /** For a PUBLISH that is certain to be sent next. */
  assign(topic: string): TopicAlias | undefined {
    const usedAt = ++this.#publishes;
    const known = this.#byTopic.get(topic);
    if (known) {
      known.usedAt = usedAt;
      return known;
    }
    if (this.#limit === 0) return undefined;
    const index = this.#byNumber.length < this.#limit ? this.#byNumber.length : usedAt % this.#limit;
    const earlier = this.#byNumber[index];
    if (earlier && usedAt - earlier.usedAt < IDLE_PUBLISHES * this.#limit) return undefined;
    if (earlier) this.#byTopic.delete(earlier.topic);
    this.#byNumber[index] = { topic, usedAt, number: index + 1, known: true };
    this.#byTopic.set(topic, this.#byNumber[index]);
    return { number: index + 1, known: false };
  }

  /** A broker that has refused a publish may not have noted its alias. */
  forget(): void {
    this.#byTopic.clear();
    this.#byNumber.length = 0;
  }
}
