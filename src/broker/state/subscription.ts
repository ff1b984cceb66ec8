import type { QoS } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import { topicFilterProblem } from '../../match/topic.ts';
import { type RequestedFilter, SHARE_PREFIX } from '../../protocol/mqtt/requests.ts';
import type { Login } from '../logins/login.ts';
import { QUEUE_PREFIX } from '../queue-hook.ts';
import type { Backlog } from './backlog.ts';
import type { RetainedReplay } from './retained-replay.ts';

const MAX_LEVELS = 100;
/** Roughly what a subscription takes, and what each level of a wildcard adds to the tree of filters. */
const OVERHEAD_BYTES = 300;
const LEVEL_BYTES = 160;

/** This is what is stored. */
export interface SubscriptionOptions extends RequestedFilter {
  readonly subscriptionIdentifier?: number | undefined;
  /** Kept only for a queue. */
  readonly userProperties?: Readonly<Record<string, string>> | undefined;
}

/** A session, as those who deliver to it see it. */
export interface Recipient {
  readonly backlog: Backlog;
  readonly login: Login;
  readonly connected: boolean;
}

/** How one session receives a topic. */
export interface DeliveryTarget {
  readonly session: Recipient;
  readonly qos: QoS;
  readonly keepsRetainFlag: boolean;
  readonly identifiers: readonly number[] | undefined;
  /** How it receives what it published itself, if it does. */
  readonly own: DeliveryTarget | undefined;
}

function levelsOf(filter: string): number {
  let levels = 1;
  for (let at = filter.indexOf('/'); at >= 0; at = filter.indexOf('/', at + 1)) levels++;
  return levels;
}

/** Takes `$share/<group>/` off a filter. Throws a Refusal if it is not a valid one. */
export function parseFilter(written: string): { filter: string; group: string | undefined } {
  const invalid = (problem: string): Refusal => new Refusal('bad_filter', `${written}: ${problem}`);
  const [prefix = '', group] = /^\$share\/([^/+#]+)\/(?=.)/s.exec(written) ?? [];
  const problem = topicFilterProblem(written);
  if (problem) throw invalid(problem);
  if (written.startsWith(SHARE_PREFIX) && !group) throw invalid('expected $share/GROUP/FILTER');
  if (levelsOf(written) > MAX_LEVELS) throw invalid(`it has more than ${MAX_LEVELS} levels`);
  return { filter: written.slice(prefix.length), group };
}

export class Subscription implements DeliveryTarget {
  readonly session: Recipient;
  readonly options: SubscriptionOptions;
  readonly filter: string;
  readonly group: string | undefined;
  readonly qos: QoS;
  readonly keepsRetainFlag: boolean;
  readonly identifiers: readonly number[] | undefined;
  readonly own: DeliveryTarget | undefined;
  /** Whether it is in the store, or on its way there. */
  saved = false;
  /** Its retained messages, until the client has them all. */
  replay: RetainedReplay | undefined;
  /** Its record says that they are owed, so that a restart sends them. */
  savedAsOwed = false;

  constructor(session: Recipient, options: SubscriptionOptions) {
    const { topic, qos, nl, rap, subscriptionIdentifier } = options;
    const { filter, group } = parseFilter(topic);
    this.session = session;
    this.options = options;
    this.filter = filter;
    this.group = group;
    this.qos = qos;
    this.keepsRetainFlag = rap ?? false;
    this.identifiers = subscriptionIdentifier === undefined ? undefined : [subscriptionIdentifier];
    this.own = nl && group === undefined ? undefined : this;
  }

  get exact(): boolean {
    return !this.filter.includes('+') && !this.filter.endsWith('#');
  }

  /** The memory that it is charged for. */
  get bytes(): number {
    const { topic, userProperties } = this.options;
    const levels = this.exact && this.group === undefined ? 0 : levelsOf(topic);
    return (
      OVERHEAD_BYTES +
      topic.length +
      levels * LEVEL_BYTES +
      (userProperties ? JSON.stringify(userProperties).length : 0)
    );
  }

  get isQueue(): boolean {
    return this.filter.startsWith(QUEUE_PREFIX);
  }
}

/** Overlapping subscriptions of one session give one copy, at their highest QoS and with all their identifiers. */
export function mergeTargets(a: DeliveryTarget, b: DeliveryTarget): DeliveryTarget {
  const identifiers = a.identifiers && b.identifiers ? [...a.identifiers, ...b.identifiers] : undefined;
  const merged = {
    session: a.session,
    qos: Math.max(a.qos, b.qos) as QoS,
    keepsRetainFlag: a.keepsRetainFlag || b.keepsRetainFlag,
    identifiers: identifiers ?? a.identifiers ?? b.identifiers,
    own: a.own ?? b.own,
  };
  if (a.own && b.own) merged.own = a.own === a && b.own === b ? merged : mergeTargets(a.own, b.own);
  return merged;
}
