import type { Pending } from '../../core/contracts.ts';
import type { Message, QoS } from '../../core/message.ts';
import type { Counter } from '../../core/metrics.ts';
import { both } from '../../core/waiting.ts';
import { LARGEST_COPIED_PAYLOAD } from '../../protocol/mqtt/encoded-packet.ts';
import type { Audience, ShareGroup } from './audiences.ts';
import { Delivery } from './delivery.ts';
import type { Publication } from './publication.ts';
import type { SendBudget } from './send-budget.ts';
import type { DeliveryTarget, Recipient } from './subscription.ts';
import { Tapes } from './tapes.ts';

/**
 * Which of a message's targets took it from a tape. While the messages that follow have the same targets, they only
 * lengthen those subscribers' run, at a cost that does not depend on how many there are.
 */
interface Split {
  readonly targets: readonly DeliveryTarget[];
  readonly origin: Recipient | undefined;
  others: readonly DeliveryTarget[];
  onTape: number;
  /** Whether those on the tape get the same packet whatever the message's QoS, retain flag and publisher. */
  anyQoS: boolean;
  anyRetain: boolean;
  anyOrigin: boolean;
}

function fitsTape({ payload, expiresAt }: Message): boolean {
  return payload.length <= LARGEST_COPIED_PAYLOAD && expiresAt === undefined;
}

function suits(split: Split, message: Message, origin: Recipient | undefined): boolean {
  return (
    split.onTape > 0 &&
    fitsTape(message) &&
    (split.anyQoS || !message.qos) &&
    (split.anyRetain || !message.retained) &&
    (split.anyOrigin || split.origin === origin)
  );
}

function deliveryFor(publication: Publication, { qos, identifiers }: DeliveryTarget, retain: boolean): Delivery {
  return new Delivery(publication, Math.min(qos, publication.message.qos ?? 0) as QoS, retain, identifiers);
}

/** Gives a message to its MQTT subscribers. Each call is pending until the persistent ones' copies are safe. */
export class FanOut {
  /** Set when a subscriber that is far behind asks heavy publishers to wait. */
  brake: Pending;
  readonly #budget: SendBudget;
  readonly #sent: Counter;
  readonly #tapes = new Tapes();
  #split: Split | undefined;

  constructor(budget: SendBudget, sent: Counter) {
    this.#budget = budget;
    this.#sent = sent;
  }

  /** `origin` is the publisher's own session, for No Local. */
  toAll(publication: Publication, { targets, groups }: Audience, origin: Recipient | undefined): Pending {
    const { message } = publication;
    let split = this.#split;
    if (!(split?.targets === targets && suits(split, message, origin) && this.#tapes.extend(publication)))
      split = this.#split = this.#offerTape(publication, targets, origin);
    if (split.onTape > 0) this.#budget.spend(publication.weight);
    this.#sent.value += split.onTape;
    let pending = split.others.length > 0 ? this.#toEach(split.others, publication, origin) : undefined;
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

  /** Sends the message to those who can take it from a tape. */
  #offerTape(publication: Publication, targets: readonly DeliveryTarget[], origin: Recipient | undefined): Split {
    const { retained, qos = 0 } = publication.message;
    const split: Split = {
      targets,
      others: targets,
      onTape: 0,
      origin,
      anyQoS: true,
      anyRetain: true,
      anyOrigin: true,
    };
    if (!fitsTape(publication.message)) return split;
    const others: DeliveryTarget[] = [];
    for (const target of targets) {
      const plain =
        (qos === 0 || target.qos === 0) &&
        !(retained && target.keepsRetainFlag) &&
        !target.identifiers &&
        (target.own === target || target.session !== origin);
      if (!(plain && target.session.backlog.sendFromTape(publication, this.#tapes))) {
        others.push(target);
        continue;
      }
      split.onTape++;
      if (target.qos > 0) split.anyQoS = false;
      if (target.keepsRetainFlag) split.anyRetain = false;
      if (target.own !== target) split.anyOrigin = false;
    }
    split.others = others;
    return split;
  }

  #toEach(targets: readonly DeliveryTarget[], publication: Publication, origin: Recipient | undefined): Pending {
    const { retained } = publication.message;
    let pending: Pending;
    let last: Pending;
    for (const subscribed of targets) {
      const target = subscribed.session === origin ? subscribed.own : subscribed;
      if (!target) continue;
      const { backlog } = target.session;
      const safe = backlog.add(deliveryFor(publication, target, retained && target.keepsRetainFlag));
      // Reading it starts the subscriber's pause. They all run at once, or many that froze together would add up.
      const { brake } = backlog;
      this.brake ??= brake;
      // Absent subscribers all wait on one commit.
      if (!safe || safe === last) continue;
      pending = both(pending, safe);
      last = safe;
    }
    return pending;
  }
}
