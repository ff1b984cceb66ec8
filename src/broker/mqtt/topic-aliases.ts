import { Refusal } from '../../core/refusal.ts';
import type { TopicAlias } from '../../protocol/mqtt/encoded-packet.ts';

export const TOPIC_ALIAS_MAXIMUM = 1024;
const MOST_OUTBOUND_ALIASES = 128;
/** An alias takes three bytes itself. */
const SHORTEST_ALIASED_TOPIC = 4;
const ENTRY_BYTES = 64;

/** The aliases of one MQTT 5 connection, which has a set for each direction. */
export class TopicAliases {
  bytes = 0;
  readonly #outboundLimit: number;
  #inbound: Map<number, string> | undefined;
  #outbound: Map<string, TopicAlias> | undefined;

  /** `clientMaximum` is how many the client accepts. */
  constructor(clientMaximum: number) {
    this.#outboundLimit = Math.min(clientMaximum, MOST_OUTBOUND_ALIASES);
  }

  /** The topic of a PUBLISH from the client. Throws a Refusal for a bad alias. */
  resolve(alias: number, topic: string): string {
    this.#inbound ??= new Map();
    if (topic !== '' && alias >= 1 && alias <= TOPIC_ALIAS_MAXIMUM) {
      this.bytes += topic.length - (this.#inbound.get(alias)?.length ?? -ENTRY_BYTES);
      this.#inbound.set(alias, topic);
    }
    const resolved = this.#inbound.get(alias);
    if (resolved !== undefined) return resolved;
    throw new Refusal('bad_topic_alias', `topic alias ${alias} is unknown, or not from 1 to ${TOPIC_ALIAS_MAXIMUM}`);
  }

  /** For a PUBLISH that is certain to be sent next. The first topics take the aliases, and keep them. */
  assign(topic: string): TopicAlias | undefined {
    this.#outbound ??= new Map();
    const known = this.#outbound.get(topic);
    if (known || this.#outbound.size >= this.#outboundLimit || topic.length < SHORTEST_ALIASED_TOPIC) return known;
    const number = this.#outbound.size + 1;
    this.#outbound.set(topic, { number, known: true });
    this.bytes += ENTRY_BYTES + topic.length;
    return { number, known: false };
  }
}
