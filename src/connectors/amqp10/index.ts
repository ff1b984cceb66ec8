import type { Receiver, Sender } from '../../core/contracts.ts';
import { OperatorError } from '../../core/errors.ts';
import { amqpReceiver } from '../amqp/receiver.ts';
import { AmqpSession, type AmqpTarget, loadTarget } from '../amqp/session.ts';
import type { Connector, PartContext } from '../connector.ts';
import { remoteSender } from '../remote-sender.ts';
import type { ReceiverConfig, SenderConfig, SessionConfig } from '../spec.ts';
import { Amqp10Connection } from './connection.ts';
import { consume } from './consumer.ts';
import { loginProblem } from './login.ts';
import { Amqp10Publisher } from './publisher.ts';
import type { Amqp10ReceiverOptions, Amqp10SenderOptions, Amqp10SessionOptions } from './spec.ts';

type Session = AmqpSession<Amqp10Connection>;

async function loadSafeTarget(options: Amqp10SessionOptions, configDir: string): Promise<AmqpTarget> {
  const target = await loadTarget(options.session.address, options, configDir);
  const { tls } = target;
  const problem = loginProblem(options.session, {
    ...target,
    secure: Boolean(tls),
    hasCertificate: Boolean(tls?.cert),
  });
  if (problem) throw new OperatorError(problem);
  return target;
}

async function createSession(
  { id, options }: SessionConfig<Amqp10SessionOptions>,
  context: PartContext,
): Promise<Session> {
  await loadSafeTarget(options, context.configDir);
  return new AmqpSession(options.session, context, async (attempt) =>
    Amqp10Connection.open(id, await loadSafeTarget(options, context.configDir), options.session, attempt),
  );
}

function createReceiver(config: ReceiverConfig<Amqp10ReceiverOptions>, context: PartContext<Session>): Receiver {
  return amqpReceiver(context, config.options.receiver.link_credit, (connection, attempt, prefetch) =>
    consume(config, connection, attempt, prefetch),
  );
}

function createSender({ options }: SenderConfig<Amqp10SenderOptions>, { session, link }: PartContext<Session>): Sender {
  const dialer = session.attach(link, (connection, attempt) =>
    Amqp10Publisher.open(options.sender, connection, attempt),
  );
  return remoteSender(dialer);
}

export const connector: Connector = { createSession, createReceiver, createSender };
