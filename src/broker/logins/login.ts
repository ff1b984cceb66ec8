import { matchesTopic } from '../../match/topic.ts';
import type { TopicRules } from '../shapes.ts';
import { covers, overlaps } from './filters.ts';
import { fillPlaceholders } from './placeholders.ts';

export const SYSTEM_PREFIX = '$SYS/';
/** Where a Mosquitto bridge says whether it is connected. Clients may publish nothing else under `$SYS/`. */
const BRIDGE_STATE = '$SYS/broker/connection/+/state';

export const NO_TOPICS: TopicRules = { publish: [], subscribe: [], deny: [] };

export interface RuleSource {
  /** Changes whenever any rules do. */
  readonly revision: number;
  /** `user` is undefined for an anonymous client. Undefined rules mean no limit at all. */
  rulesOf(user: string | undefined): TopicRules | undefined;
}

function matchesAny(filters: readonly string[], topic: string): boolean {
  for (const filter of filters) if (matchesTopic(filter, topic)) return true;
  return false;
}

/** What one client may do. It follows every change to its user's rules. */
export class Login {
  /** Undefined for an anonymous client. */
  readonly name: string | undefined;
  readonly #clientId: string | undefined;
  #source: RuleSource;
  #revision = -1;
  #filled: TopicRules | undefined;

  constructor(source: RuleSource, name: string | undefined, clientId: string | undefined) {
    this.#source = source;
    this.name = name;
    this.#clientId = clientId;
  }

  #rules(): TopicRules | undefined {
    if (this.#revision === this.#source.revision) return this.#filled;
    const rules = this.#source.rulesOf(this.name);
    this.#revision = this.#source.revision;
    this.#filled = rules && {
      publish: this.#filters(rules.publish),
      subscribe: this.#filters(rules.subscribe),
      deny: this.#filters(rules.deny),
    };
    return this.#filled;
  }

  mayPublish(topic: string): boolean {
    if (topic.startsWith(SYSTEM_PREFIX) && !matchesTopic(BRIDGE_STATE, topic)) return false;
    const rules = this.#rules();
    return !rules || (matchesAny(rules.publish, topic) && !matchesAny(rules.deny, topic));
  }

  /** Whether it may receive this topic, or consume this queue. */
  maySubscribe(topic: string): boolean {
    const rules = this.#rules();
    return !rules || (matchesAny(rules.subscribe, topic) && !matchesAny(rules.deny, topic));
  }

  /** How many of a filter's topics it may receive. */
  reach(filter: string): 'all' | 'some' | 'none' {
    const rules = this.#rules();
    if (!rules) return 'all';
    const { subscribe, deny } = rules;
    if (subscribe.some((grant) => covers(grant, filter)) && !deny.some((denied) => overlaps(denied, filter)))
      return 'all';
    const reached = subscribe.some((grant) => overlaps(grant, filter));
    return reached && !deny.some((denied) => covers(denied, filter)) ? 'some' : 'none';
  }

  /** Takes effect at once, though the connection takes a moment to close. */
  revoke(): void {
    this.#source = { revision: 0, rulesOf: () => NO_TOPICS };
    this.#revision = -1;
  }

  /** A lone `#` also covers `$SYS/`, which every user of a Mosquitto with no ACL file has. */
  #filters(filters: string[]): string[] {
    return this.#fill(filters.includes('#') ? [...filters, `${SYSTEM_PREFIX}#`] : filters);
  }

  #fill(filters: string[]): string[] {
    if (!filters.some((filter) => filter.includes('%'))) return filters;
    return filters.flatMap((filter) => fillPlaceholders(filter, this.name, this.#clientId) ?? []);
  }
}
