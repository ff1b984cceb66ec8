import type { Delivery, EventContext, Receiver } from 'rhea';
import { Acknowledger } from '../../core/acknowledger.ts';
import type { Pending } from '../../core/contracts.ts';
import { describeError } from '../../core/errors.ts';
import { Refusal } from '../../core/refusal.ts';
import { QUEUE_PREFIX, queueNameOf } from '../names.ts';
import { type LinkContext, toAmqpError } from './link-context.ts';
import { answerAttach, hasForeignTarget, settleAlone } from './rhea-internals.ts';
import { type DecodedSections, readMessage } from './sections.ts';

const CREDIT = 2000;

/** A link on which a client sends. Each message is accepted once it is on disk. */
export class PublisherLink {
  readonly #receiver: Receiver;
  readonly #context: LinkContext;
  readonly #acknowledger: Acknowledger<Delivery>;
  /** Undefined on a link with no target, where each message names its queue. */
  readonly #queue: string | undefined;
  #creditUsed = 0;
  #stopped = false;

  /** Throws if the link is refused. */
  constructor(receiver: Receiver, context: LinkContext) {
    const { target, source } = receiver;
    if (target?.dynamic || hasForeignTarget(receiver) || typeof (target?.address ?? '') !== 'string') {
      throw new Refusal('invalid_request', 'the target must be a queue: there are no dynamic nodes or transactions');
    }
    this.#receiver = receiver;
    this.#context = context;
    this.#queue = target?.address ? this.#allowed(target.address) : undefined;
    if (this.#queue !== undefined) context.catalog.queue(this.#queue);
    this.#acknowledger = new Acknowledger<Delivery>(
      (delivery, error) => this.#settle(delivery, error),
      () => context.catalog.context.store.hurry(),
    );
    receiver.set_target({ address: target?.address });
    receiver.set_source({ address: typeof source?.address === 'string' ? source.address : '' });
    answerAttach(receiver, { max_message_size: context.maxMessageBytes });
    receiver.on('message', ({ message, delivery }: EventContext) => {
      if (!this.#stopped) this.#acknowledger.push(delivery as Delivery, this.#store(message as unknown as Buffer));
    });
    receiver.add_credit(CREDIT);
  }

  /** Pending until what it has taken is settled. */
  stop(): Pending {
    this.#stopped = true;
    const idle = this.#acknowledger.idle();
    if (idle) this.#context.catalog.context.store.hurry();
    return idle;
  }

  #allowed(address: string): string {
    const name = queueNameOf(address);
    if (this.#context.login.mayPublish(QUEUE_PREFIX + name)) return name;
    throw new Refusal('not_authorized', `this login may not publish to ${QUEUE_PREFIX}${name}`);
  }

  #read(bytes: Buffer): DecodedSections {
    try {
      return readMessage(bytes);
    } catch (error) {
      throw new Refusal('malformed_packet', `cannot read the message: ${describeError(error)}`);
    }
  }

  #store(bytes: Buffer): Promise<void> {
    const { catalog, peer, pass } = this.#context;
    try {
      const incoming = this.#read(bytes);
      const queue = catalog.queue(this.#queue ?? this.#allowed(typeof incoming.to === 'string' ? incoming.to : ''));
      const { message, note } = incoming.toStored(queue.topic);
      const stored = queue.publish(message, note);
      pass.published++;
      peer.storing(bytes.length, stored);
      return stored;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #settle(delivery: Delivery, error: Error | undefined): void {
    if (error) {
      this.#context.pass.refuse(error);
      settleAlone(delivery, () => delivery.reject(toAmqpError(error)));
      // A client that asked for no outcome can be told in no other way.
      if (delivery.remote_settled) this.#receiver.close(toAmqpError(error));
    } else {
      delivery.accept();
    }
    if (++this.#creditUsed < CREDIT / 4 || this.#stopped) return;
    this.#receiver.add_credit(this.#creditUsed);
    this.#creditUsed = 0;
  }
}
