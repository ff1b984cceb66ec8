import type { Lease } from '../lease.ts';
import { DEFAULT_GROUP, QUEUE_PREFIX, queueNameOf } from '../names.ts';
import { type Amqp091Frame, defs, type Fields, methodName } from './codec.ts';
import { Consuming } from './consuming.ts';
import type { ChannelContext, ConnectionContext } from './context.ts';
import { findReplyConsumer, isReplyAddress, REPLY_TO } from './direct-reply.ts';
import { Fault } from './fault.ts';
import { Publishing } from './publishing.ts';

const { FRAME_METHOD, FRAME_HEADER } = defs.constants;

const acknowledge = (lease: Lease): void => lease.ack();
const requeue = (lease: Lease): void => lease.nack('the consumer asked to requeue it');
const reject = (lease: Lease): void => lease.reject('the consumer rejected it');
const release = (lease: Lease): void => lease.release();

export class Channel implements ChannelContext {
  readonly id: number;
  readonly connection: ConnectionContext;
  readonly consuming: Consuming;
  lastDeclared = '';
  readonly #publishing: Publishing;
  #closing = false;

  constructor(id: number, connection: ConnectionContext) {
    this.id = id;
    this.connection = connection;
    this.consuming = new Consuming(this);
    this.#publishing = new Publishing(this, () => this.consuming.replyAddress);
  }

  send(method: number, fields: object): void {
    this.connection.peer.write(defs.encodeMethod(method, this.id, fields));
  }

  /** `method` is 0 for a content frame. */
  handle({ type, payload }: Amqp091Frame, method: number): void {
    if (method === defs.ChannelClose) this.#answerClose();
    else if (this.#closing) {
      if (method === defs.ChannelCloseOk) this.connection.forget(this);
    } else if (type === FRAME_HEADER) this.#publishing.header(payload);
    else if (type !== FRAME_METHOD) this.#publishing.body(payload);
    else if (this.#publishing.midMessage) throw new Fault('UNEXPECTED_FRAME', 'expected the rest of a message');
    else this.#call(method, defs.decode(method, payload.subarray(4)));
  }

  fail(fault: Fault, method: number): void {
    if (this.#closing) return;
    this.connection.pass.refuse(fault.refusal());
    void this.stop().then(() => this.send(defs.ChannelClose, fault.closeFields(method)));
  }

  /** Gives back its deliveries, and resolves once what was published has been stored and confirmed. */
  async stop(): Promise<void> {
    this.#closing = true;
    this.consuming.close();
    await this.#publishing.finish();
  }

  #answerClose(): void {
    // When both sides close at once, the client's close-ok is still to come.
    const crossed = this.#closing;
    void this.stop().then(() => {
      this.send(defs.ChannelCloseOk, {});
      if (!crossed) this.connection.forget(this);
    });
  }

  #call(method: number, fields: Fields): void {
    switch (method) {
      case defs.BasicPublish:
        this.#publishing.begin(fields);
        break;
      case defs.BasicAck:
        this.consuming.answer(fields, acknowledge);
        break;
      case defs.BasicNack:
      case defs.BasicReject:
        this.consuming.answer(fields, fields.requeue ? requeue : reject);
        break;
      case defs.BasicGet:
        this.consuming.get(fields);
        break;
      case defs.BasicQos:
        this.consuming.qos(fields);
        this.send(defs.BasicQosOk, {});
        break;
      case defs.BasicConsume:
        this.#reply(fields, defs.BasicConsumeOk, { consumerTag: this.consuming.consume(fields) });
        break;
      case defs.BasicCancel:
        this.consuming.cancel(fields.consumerTag);
        this.#reply(fields, defs.BasicCancelOk, { consumerTag: fields.consumerTag });
        break;
      case defs.BasicRecover:
        if (!fields.requeue) throw new Fault('NOT_IMPLEMENTED', 'basic.recover with requeue=false');
        this.consuming.answer({ deliveryTag: 0, multiple: true }, release);
        this.send(defs.BasicRecoverOk, {});
        break;
      case defs.ConfirmSelect:
        this.#publishing.confirm();
        this.#reply(fields, defs.ConfirmSelectOk, {});
        break;
      case defs.QueueDeclare:
        this.#reply(fields, defs.QueueDeclareOk, this.#declare(fields));
        break;
      default:
        throw new Fault(
          'NOT_IMPLEMENTED',
          `${methodName(method)}: this server has queues and the default exchange only`,
        );
    }
  }

  #reply({ nowait }: Fields, method: number, fields: object): void {
    if (!nowait) this.send(method, fields);
  }

  #declare({ queue: address, passive, exclusive, autoDelete, arguments: options }: Fields): object {
    const { login, catalog } = this.connection;
    const name = queueNameOf(address);
    // A responder declares a reply address to learn whether its requester is still there.
    if (address === REPLY_TO || findReplyConsumer(address))
      return { queue: address, messageCount: 0, consumerCount: 1 };
    if (isReplyAddress(address)) throw new Fault('NOT_FOUND', `no queue "${address}"`);
    if (!passive) {
      if (address === '' || exclusive || autoDelete) {
        throw new Fault(
          'NOT_IMPLEMENTED',
          'unnamed, exclusive and auto-delete queues: every queue is shared and durable',
        );
      }
      const option = Object.keys(options).find((key) => key.startsWith('x-') && key !== 'x-queue-type');
      if (option)
        throw new Fault('NOT_IMPLEMENTED', `the argument ${option}: a queue's settings are in the gateway's config`);
    }
    if (!login.mayPublish(QUEUE_PREFIX + name) && !login.maySubscribe(QUEUE_PREFIX + name)) {
      throw new Fault('ACCESS_REFUSED', `this login may not use ${QUEUE_PREFIX}${name}`);
    }
    const queue = passive ? catalog.find(name) : catalog.queue(name);
    if (!queue) throw new Fault('NOT_FOUND', `no queue "${address}"`);
    this.lastDeclared = name;
    return {
      queue: address,
      messageCount: queue.groups.get(DEFAULT_GROUP)?.waiting ?? queue.depth,
      consumerCount: [...queue.groups.values()].reduce((total, { members }) => total + members.length, 0),
    };
  }
}
