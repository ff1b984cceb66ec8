import type { Receiver, Sender } from '../../core/contracts.ts';
import { RejectedError } from '../../core/errors.ts';
import type { Connector, PartContext } from '../connector.ts';
import { brokerUrls } from './broker-url.ts';
import type { MqttReceiverConfig, MqttSenderConfig, MqttSessionConfig } from './config.ts';
import { loadSecrets } from './dial.ts';
import { MqttSession } from './session.ts';
import { publishProblem } from './topics.ts';

async function createSession(config: MqttSessionConfig, context: PartContext): Promise<MqttSession> {
  // A missing or bad file fails the config now, and not each attempt to connect.
  for (const url of brokerUrls(config.options.session)) await loadSecrets(config, url, context.configDir);
  return new MqttSession(config, context);
}

function createReceiver({ topics }: MqttReceiverConfig, { session, link }: PartContext<MqttSession>): Receiver {
  return {
    start: (inlet) => {
      session.subscriptions.want(topics, link);
      session.intake.open(inlet);
    },
    stop: (deadline) => session.intake.close(session.persistent, deadline),
  };
}

function createSender(
  { options: { sender: options } }: MqttSenderConfig,
  { session, link }: PartContext<MqttSession>,
): Sender {
  const follow = (): void => {
    if (session.link.state === 'up') link.up();
    else if (session.link.state === 'down') link.down(session.link.cause);
  };
  let unwatch: (() => void) | undefined;
  return {
    get window(): number {
      return Math.min(options.max_in_flight, 4 * session.publisher.window);
    },
    start: () => {
      session.usesQos2 ||= options.qos === 2;
      unwatch = session.link.watch(follow);
      follow();
    },
    send: (message, address) => {
      const topic = address || options.default_topic || message.subject;
      const problem = publishProblem(topic);
      if (problem) throw new RejectedError('INVALID_TOPIC', problem);
      return session.publisher.publish(message, topic, options);
    },
    stop: async () => unwatch?.(),
  };
}

export const connector: Connector = { createSession, createReceiver, createSender };
