import type { Delivery, EventContext, Sender } from 'rhea';
import { describeError, RejectedError } from '../../core/errors.ts';
import { Fifo } from '../../core/fifo.ts';
import { Refusal } from '../../core/refusal.ts';
import { countGarbage } from '../../platform/buffer-garbage.ts';
import type { Lease } from '../lease.ts';
import type { Consumer, Member } from '../member.ts';
import { DEFAULT_GROUP, QUEUE_PREFIX, queueNameOf } from '../names.ts';
import type { QueuedMessage } from '../stored.ts';
import type { LinkContext } from './link-context.ts';
import {
  answerAttach,
  blockingDelivery,
  creditOf,
  forget,
  releaseIfWritten,
  schedule,
  settleFirst,
} from './rhea-internals.ts';
import { encodeMessage } from './sections.ts';

/** Clients top their credit up as messages arrive, settled or not, so credit alone would bound nothing. */
const MAX_HELD = 1000;
const MAX_UNWRITTEN_BYTES = 256 * 1024;
const SEND_SETTLED = 1;
const SEND_UNSETTLED = 0;
const STANDARD_FORMAT = 0;

/** A session's window is shared by its links, so any of them may have to look up another's delivery. */
const links = new WeakMap<object, ConsumerLink>();

/** A link on which a client receives, as a member of the group that its `consumer-group` property names. */
export class ConsumerLink implements Consumer {
  readonly name: string;
  readonly protocol = 'amqp10';
  readonly member: Member;
  readonly #sender: Sender;
  readonly #context: LinkContext;
  /** The client asked for deliveries that are settled as they are sent: at most once. */
  readonly #presettled: boolean;
  readonly #leases = new Map<Delivery, Lease>();
  readonly #unwritten = new Fifo<{ delivery: Delivery; bytes: number }>();
  #unwrittenBytes = 0;

  /** Throws if the link is refused. */
  constructor(sender: Sender, context: LinkContext) {
    const { source, target, properties } = sender;
    if (typeof source?.address !== 'string' || source.dynamic) {
      throw new Refusal('invalid_request', 'the source must be a queue: there are no dynamic nodes');
    }
    if (source.distribution_mode === 'copy' || Object.keys(source.filter ?? {}).length > 0) {
      throw new Refusal('invalid_request', 'a queue cannot be browsed or filtered');
    }
    const name = queueNameOf(source.address);
    const group = properties?.['consumer-group'] ?? DEFAULT_GROUP;
    if (typeof group !== 'string') throw new RejectedError('bad_name', 'the property consumer-group must be a string');
    if (!context.login.maySubscribe(QUEUE_PREFIX + name)) {
      throw new Refusal('not_authorized', `this login may not consume ${QUEUE_PREFIX}${name}`);
    }
    this.name = String(sender.connection.container_id);
    this.#sender = sender;
    this.#context = context;
    this.#presettled = sender.snd_settle_mode === SEND_SETTLED;
    this.member = context.catalog.queue(name).group(group).join(this);
    links.set(sender, this);
    sender.set_source({ address: source.address });
    sender.set_target({ address: typeof target?.address === 'string' ? target.address : '' });
    answerAttach(sender, {
      snd_settle_mode: this.#presettled ? SEND_SETTLED : SEND_UNSETTLED,
      rcv_settle_mode: sender.rcv_settle_mode === 1 ? 1 : 0,
    });
    this.#listen();
  }

  hasRoom(held: number): boolean {
    if (held >= MAX_HELD || creditOf(this.#sender) <= this.#unwritten.length) return false;
    if (this.#unwrittenBytes >= MAX_UNWRITTEN_BYTES || this.#context.peer.congested) return false;
    const blocking = blockingDelivery(this.#sender.session);
    if (blocking) links.get(blocking.link)?.forgetIfTimedOut(blocking);
    return !blocking;
  }

  deliver(lease: Lease, stored: QueuedMessage): void {
    let bytes: Buffer;
    try {
      bytes = encodeMessage(stored, lease.count - 1);
    } catch (error) {
      lease.reject(`cannot be sent over AMQP 1.0: ${describeError(error)}`);
      return;
    }
    countGarbage(bytes.length);
    const limit = Number(this.#sender.max_message_size);
    if (limit > 0 && bytes.length > limit) {
      lease.nack(`the consumer takes messages of at most ${limit} bytes`);
      return;
    }
    const delivery = this.#sender.send(bytes, undefined, STANDARD_FORMAT);
    this.#unwritten.push({ delivery, bytes: bytes.length });
    this.#unwrittenBytes += bytes.length;
    if (this.#presettled) lease.ack();
    else this.#leases.set(delivery, lease);
  }

  /** Called whenever rhea has written what it could. */
  processed(): void {
    for (let next = this.#unwritten.at(0); next && releaseIfWritten(next.delivery); next = this.#unwritten.at(0)) {
      this.#unwritten.shift();
      this.#unwrittenBytes -= next.bytes;
      this.member.wake();
    }
  }

  forgetIfTimedOut(delivery: Delivery): void {
    if (this.#leases.get(delivery)?.held === false) this.#take(delivery);
  }

  stop(): undefined {
    if (!this.#sender.is_remote_open() && !this.#context.peer.ended) this.member.cancel();
    this.member.leave();
    for (const delivery of this.#leases.keys()) this.#take(delivery);
  }

  #listen(): void {
    const on = (event: string, settle: (lease: Lease, outcome: Delivery['remote_state']) => void): void => {
      this.#sender.on(event, ({ delivery }: EventContext) => {
        const lease = delivery && this.#take(delivery);
        if (lease) settle(lease, delivery.remote_state);
      });
    };
    on('accepted', (lease) => lease.ack());
    on('rejected', (lease, outcome) => lease.reject(String(outcome?.error?.description ?? 'the consumer rejected it')));
    on('released', (lease) => lease.nack('the consumer released it'));
    on('settled', (lease) => lease.nack('the consumer settled it with no outcome'));
    this.#sender.on('sendable', () => this.member.wake());
    this.#sender.on('sender_draining', () => setImmediate(() => this.#drain()));
  }

  #take(delivery: Delivery): Lease | undefined {
    const lease = this.#leases.get(delivery);
    if (!this.#leases.delete(delivery)) return undefined;
    if (!delivery.remote_settled && this.#sender.is_open()) settleFirst(delivery);
    forget(delivery);
    return lease;
  }

  /** Sends what there is, and gives the rest of the credit back. */
  #drain(): void {
    const { member } = this;
    if (member.retired) return;
    while (this.hasRoom(member.held) && member.group.pull(member));
    this.#sender.set_drained(true);
    schedule(this.#sender.connection);
  }
}
