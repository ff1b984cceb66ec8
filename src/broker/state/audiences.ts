import type { Pending } from '../../core/contracts.ts';
import type { Message } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import { Roster } from '../../core/roster.ts';
import { SubjectMap } from '../../core/subject-map.ts';
import { TopicTree, topicNameProblem } from '../../match/topic.ts';
import { SYSTEM_PREFIX } from '../logins/login.ts';
import { type DeliveryTarget, mergeTargets, type Recipient, Subscription } from './subscription.ts';

const CACHE_BYTES = 4 * 1024 * 1024;
const ENTRY_BYTES = 400;
/** A full cache keeps what it has, since turning it over costs more than it saves, and starts afresh only rarely. */
const MISSES_BEFORE_RENEWAL = 500_000;
const NOBODY: readonly never[] = [];

const sameItems = <T>(some: readonly T[], others: readonly T[]): boolean =>
  some.length === others.length && some.every((item, index) => item === others[index]);

/** A reader inside this process: a `broker` receiver. */
export interface Tap {
  deliver(message: Message): Pending;
  room(): Pending;
}

/** The members of one `$share/<group>/<filter>`, who take turns. */
export class ShareGroup {
  readonly members: Subscription[] = [];
  #turn = 0;

  /** Of those that may read the topic, it prefers one that can take the message now, then one that is connected. */
  next(topic: string): Subscription | undefined {
    return (
      this.#find(topic, ({ backlog }) => backlog.hasRoom) ??
      this.#find(topic, ({ connected }) => connected) ??
      this.#find(topic, () => true)
    );
  }

  #find(topic: string, suits: (session: Recipient) => boolean): Subscription | undefined {
    for (let step = 0; step < this.members.length; step++) {
      this.#turn = (this.#turn + 1) % this.members.length;
      const member = this.members[this.#turn] as Subscription;
      if (suits(member.session) && member.session.login.maySubscribe(topic)) return member;
    }
    return undefined;
  }
}

/** Everyone who receives one topic. It never changes: a new subscription makes a new one. */
export interface Audience {
  /** One string for all of the topic's messages, so that later look-ups need not hash it again. */
  readonly topic: string;
  readonly taps: readonly Tap[];
  readonly targets: readonly DeliveryTarget[];
  readonly groups: readonly ShareGroup[];
}

/** Finds the audience of a topic, and remembers it until a subscription or an access rule changes. */
export class Audiences {
  readonly #subscribers = new TopicTree<Subscription | ShareGroup>();
  /** Most subscriptions name one topic and are alone in it, and the tree would triple their memory. */
  readonly #sole = new Roster<string, Subscription>();
  readonly #taps = new TopicTree<Tap>();
  readonly #groups = new Map<string, ShareGroup>();
  readonly #cache = new SubjectMap<Audience>();
  #cachedBytes = 0;
  #misses = 0;
  #lastTaps: readonly Tap[] = NOBODY;
  #last: { subscriptions: readonly Subscription[]; targets: readonly DeliveryTarget[] } | undefined;
  readonly #systemFilterAdded: () => void;

  /** `systemFilterAdded` is called for each filter under `$SYS/`. */
  constructor(systemFilterAdded: () => void) {
    this.#systemFilterAdded = systemFilterAdded;
  }

  /** `share` is a whole `$share/…` filter. */
  group(share: string): ShareGroup | undefined {
    return this.#groups.get(share);
  }

  /** Throws a Refusal if nothing may be published to this topic. */
  of(topic: string, slot = 0): Audience {
    return this.#cache.find(topic, slot) ?? this.#find(topic);
  }

  add(subscription: Subscription): void {
    const { filter, group: name, options, exact } = subscription;
    this.#changed(subscription);
    if (filter.startsWith(SYSTEM_PREFIX)) this.#systemFilterAdded();
    if (exact && name === undefined && !this.#sole.get(filter)) {
      this.#sole.set(filter, subscription);
      return;
    }
    const group = name === undefined ? undefined : (this.#groups.get(options.topic) ?? new ShareGroup());
    if (group) this.#groups.set(options.topic, group);
    group?.members.push(subscription);
    this.#subscribers.add(filter, group ?? subscription);
  }

  remove(subscription: Subscription): void {
    this.#changed(subscription);
    if (this.#sole.get(subscription.filter) === subscription) {
      this.#sole.delete(subscription.filter);
      return;
    }
    const group = this.#groups.get(subscription.options.topic);
    group?.members.splice(group.members.indexOf(subscription), 1);
    if (group?.members.length) return;
    this.#groups.delete(subscription.options.topic);
    this.#subscribers.remove(subscription.filter, group ?? subscription);
  }

  /** Returns a function that removes the tap. */
  tap(filters: readonly string[], tap: Tap): () => void {
    this.forget();
    for (const filter of filters) this.#taps.add(filter, tap);
    if (filters.some((filter) => filter.startsWith(SYSTEM_PREFIX))) this.#systemFilterAdded();
    return () => {
      this.forget();
      for (const filter of filters) this.#taps.remove(filter, tap);
    };
  }

  #changed({ exact, filter }: Subscription): void {
    this.#last = undefined;
    if (exact) this.#cache.delete(filter);
    else this.forget();
  }

  forget(): void {
    if (this.#cache.size > 0) this.#cache.clear();
    this.#last = undefined;
    this.#lastTaps = NOBODY;
    this.#cachedBytes = 0;
    this.#misses = 0;
  }

  #find(topic: string): Audience {
    const problem = topicNameProblem(topic);
    if (problem) throw new Refusal('bad_topic', `cannot publish to "${topic}": ${problem}`);
    const taps: Tap[] = [];
    this.#taps.forEachMatch(topic, (tap) => taps.includes(tap) || taps.push(tap));
    const { targets, groups } = this.#subscribersOf(topic);
    if (!sameItems(taps, this.#lastTaps)) this.#lastTaps = taps;
    const audience = { topic, taps: this.#lastTaps, targets, groups };
    if (++this.#misses > MISSES_BEFORE_RENEWAL) this.forget();
    if (this.#cachedBytes > CACHE_BYTES) return audience;
    this.#cachedBytes += ENTRY_BYTES + topic.length;
    this.#cache.set(topic, audience);
    return audience;
  }

  #subscribersOf(topic: string): Pick<Audience, 'targets' | 'groups'> {
    const named = this.#sole.get(topic);
    const sole = named?.session.login.maySubscribe(topic) ? named : undefined;
    if (this.#subscribers.empty) return { targets: sole ? [sole] : NOBODY, groups: NOBODY };
    const subscriptions = sole ? [sole] : [];
    const groups: ShareGroup[] = [];
    this.#subscribers.forEachMatch(topic, (match) => {
      if (!(match instanceof Subscription)) groups.push(match);
      else if (match.session.login.maySubscribe(topic)) subscriptions.push(match);
    });
    return { targets: this.#targetsOf(subscriptions), groups: groups.length > 0 ? groups : NOBODY };
  }

  /** One for each session. Many topics under one wildcard have the same subscriptions, and then share one list. */
  #targetsOf(subscriptions: readonly Subscription[]): readonly DeliveryTarget[] {
    if (subscriptions.length === 0) return NOBODY;
    if (this.#last && sameItems(this.#last.subscriptions, subscriptions)) return this.#last.targets;
    const bySession = new Map<Recipient, DeliveryTarget>();
    for (const subscription of subscriptions) {
      const earlier = bySession.get(subscription.session);
      bySession.set(subscription.session, earlier ? mergeTargets(earlier, subscription) : subscription);
    }
    this.#last = { subscriptions, targets: [...bySession.values()] };
    this.#cachedBytes += 8 * bySession.size;
    return this.#last.targets;
  }
}
