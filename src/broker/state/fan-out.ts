import type { Pending } from '../../core/contracts.ts';
import type { QoS } from '../../core/message.ts';
import type { Counter } from '../../core/metrics.ts';
import { both } from '../../core/waiting.ts';
import { LARGEST_COPIED_PAYLOAD } from '../../protocol/mqtt/encoded-packet.ts';
import type { Audience, ShareGroup } from './audiences.ts';
import { Delivery } from './delivery.ts';
import type { Publication } from './publication.ts';
import type { SendBudget } from './send-budget.ts';
import type { DeliveryTarget, Recipient } from './subscription.ts';

function deliveryFor(publication: Publication, { qos, identifiers }: DeliveryTarget, retain: boolean): Delivery {
  return new Delivery(publication, Math.min(qos, publication.message.qos ?? 0) as QoS, retain, identifiers);
}

/** Gives a message to its MQTT subscribers. Each call is pending until the persistent ones' copies are safe. */
export class FanOut {
  /** Set when a subscriber that is far behind asks heavy publishers to wait. */
  brake: Pending;
  readonly #budget: SendBudget;
  readonly #sent: Counter;

  constructor(budget: SendBudget, sent: Counter) {
    this.#budget = budget;
    this.#sent = sent;
  }

  /** `origin` is the publisher's own session, for No Local. */
  toAll(publication: Publication, { targets, groups }: Audience, origin: Recipient | undefined): Pending {
    const { retained, qos = 0, payload, expiresAt } = publication.message;
    const fitsTape = payload.length <= LARGEST_COPIED_PAYLOAD && expiresAt === undefined;
    let fromTape = 0;
    let pending: Pending;
    let last: Pending;
    for (const subscribed of targets) {
      const target = subscribed.session === origin ? subscribed.own : subscribed;
      if (!target) continue;
      const { backlog } = target.session;
      const retain = retained && target.keepsRetainFlag;
      const plain = fitsTape && (qos === 0 || target.qos === 0) && !retain && !target.identifiers;
      if (plain && backlog.sendFromTape(publication)) {
        fromTape++;
        continue;
      }
      const safe = backlog.add(deliveryFor(publication, target, retain));
      // Reading it starts the subscriber's pause. They all run at once, or many that froze together would add up.
      const { brake } = backlog;
      this.brake ??= brake;
      // Absent subscribers all wait on one commit.
      if (!safe || safe === last) continue;
      pending = both(pending, safe);
      last = safe;
    }
    if (fromTape > 0) this.#budget.spend(publication.weight);
    this.#sent.value += fromTape;
    for (const group of groups) pending = both(pending, this.toOneOf(group, publication));
    return pending;
  }

  toOneOf(group: ShareGroup, publication: Publication): Pending {
    const member = group.next(publication.message.subject);
    if (!member) return undefined;
    const delivery = deliveryFor(publication, member, publication.message.retained && member.keepsRetainFlag);
    // MQTT 5 section 4.8.2 forbids giving a QoS 2 message to a second member.
    if (delivery.qos === 1) delivery.share = member.options.topic;
    const safe = member.session.backlog.add(delivery);
    this.brake ??= member.session.backlog.brake;
    return safe;
  }
}
