import { type Channel, type ChannelModel, connect, type SocketOptions } from 'amqplib';
import { ignore } from '../../core/waiting.ts';
import type { AmqpTarget, Closable } from '../amqp/session.ts';
import { coalesceWrites } from '../coalesce-writes.ts';
import type { Attempt } from '../redialer.ts';
import { socketOf } from './internals.ts';
import type { Amqp091SessionOptions } from './spec.ts';

const NOT_FOUND = 404;

export class Amqp091Connection implements Closable {
  readonly model: ChannelModel;
  /** Why the broker has stopped reading from publishers, while it has. */
  blocked: string | undefined;

  private constructor(model: ChannelModel) {
    this.model = model;
    model.setMaxListeners(0);
    model.on('blocked', (reason) => {
      this.blocked = `the broker has blocked publishers: ${reason}`;
    });
    model.on('unblocked', () => {
      this.blocked = undefined;
    });
  }

  static async open(
    target: AmqpTarget,
    options: Amqp091SessionOptions['session'],
    attempt: Attempt,
  ): Promise<Amqp091Connection> {
    const { host, port, username, password, tls, path } = target;
    const vhost = options.vhost || path || '/';
    const model = await connect(
      {
        protocol: tls ? 'amqps' : 'amqp',
        hostname: host,
        port,
        username,
        password,
        vhost: encodeURIComponent(vhost),
        heartbeat: Math.ceil(options.heartbeat / 1000),
      },
      // The signal destroys the socket, which amqplib gives no other way to do.
      { ...tls, noDelay: true, signal: attempt.signal, clientProperties: { product: 'edgebridge' } } as SocketOptions,
    ).catch((error: Error) => {
      // amqplib drops the broker's reason for refusing this step of the handshake.
      if (!error.message.startsWith('Expected ConnectionOpenOk')) throw error;
      throw new Error(`the broker refused vhost "${vhost}": it is missing, full, or closed to this login`);
    });
    model.on('error', attempt.fail);
    coalesceWrites(socketOf(model));
    model.on('close', (error) => attempt.fail(error ?? 'the connection was closed'));
    return new Amqp091Connection(model);
  }

  close(): Promise<void> {
    return this.model.close();
  }

  /**
   * Creates a queue or exchange only if it is missing: one that exists with other settings, or that this login may not
   * configure, is used as it is. Each step has a channel of its own, since a refusal closes the channel.
   */
  async ensure(
    check: (channel: Channel) => Promise<unknown>,
    create: (channel: Channel) => Promise<unknown>,
  ): Promise<void> {
    try {
      await this.#once(check);
    } catch (error) {
      if ((error as { code?: unknown }).code === NOT_FOUND) await this.#once(create);
    }
  }

  async #once(step: (channel: Channel) => Promise<unknown>): Promise<void> {
    const channel = await this.model.createChannel();
    channel.on('error', ignore);
    await step(channel);
    await channel.close();
  }
}

/** Ends the attempt with the channel, and the channel with the attempt. */
export function bindChannel(channel: Channel, attempt: Attempt): void {
  channel.on('error', attempt.fail);
  channel.on('close', () => attempt.fail('the channel was closed'));
  // amqplib reports an error before it marks the channel closed, and closing it twice costs the whole connection.
  attempt.onEnd(() => Promise.resolve().then(() => channel.close()));
}
