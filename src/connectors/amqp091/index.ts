import type { Receiver, Sender } from '../../core/contracts.ts';
import { amqpReceiver } from '../amqp/receiver.ts';
import { AmqpSession, type AmqpTarget, loadTarget } from '../amqp/session.ts';
import type { Connector, PartContext } from '../connector.ts';
import { remoteSender } from '../remote-sender.ts';
import type { SenderConfig, SessionConfig } from '../spec.ts';
import { Amqp091Connection } from './connection.ts';
import { type ConsumerConfig, consume } from './consumer.ts';
import { Amqp091Publisher } from './publisher.ts';
import type { Amqp091SenderOptions, Amqp091SessionOptions } from './spec.ts';

type Session = AmqpSession<Amqp091Connection>;

async function createSession(
  { options }: SessionConfig<Amqp091SessionOptions>,
  context: PartContext,
): Promise<Session> {
  const load = (): Promise<AmqpTarget> => loadTarget(options.session.broker_url, options, context.configDir);
  await load();
  return new AmqpSession(options.session, context, async (attempt) =>
    Amqp091Connection.open(await load(), options.session, attempt),
  );
}

function createReceiver(config: ConsumerConfig, context: PartContext<Session>): Receiver {
  return amqpReceiver(context, config.options.receiver.prefetch_count, (connection, attempt, prefetch) =>
    consume(config, connection, attempt, prefetch),
  );
}

function createSender(
  { options }: SenderConfig<Amqp091SenderOptions>,
  { session, link }: PartContext<Session>,
): Sender {
  const dialer = session.attach(link, (connection, attempt) => Amqp091Publisher.open(options, connection, attempt));
  return remoteSender(dialer);
}

export const connector: Connector = { createSession, createReceiver, createSender };
