import type { Receiver } from '../../core/contracts.ts';
import type { Connector, PartContext } from '../connector.ts';
import { brokerUrls } from './broker-url.ts';
import type { MqttReceiverConfig, MqttSenderConfig, MqttSessionConfig } from './config.ts';
import { loadSecrets } from './dial.ts';
import { type IdentityStore, loadIdentity } from './identity.ts';
import { MqttSender } from './sender.ts';
import { MqttSession } from './session.ts';

async function createSession(
  config: MqttSessionConfig,
  context: PartContext,
  store: IdentityStore,
): Promise<MqttSession> {
  // A missing or bad file fails the config now, and not each attempt to connect.
  for (const url of brokerUrls(config.options.session)) await loadSecrets(config, url, context.configDir);
  return new MqttSession(config, await loadIdentity(config, store), context, store);
}

function createReceiver({ topics }: MqttReceiverConfig, { session, link }: PartContext<MqttSession>): Receiver {
  return {
    start: (inlet) => {
      session.subscriptions.want(topics, link);
      session.intake.open(inlet);
    },
    stop: (deadline) => session.intake.close(session.keptByBroker, deadline),
  };
}

function createSender(config: MqttSenderConfig, context: PartContext<MqttSession>): MqttSender {
  return new MqttSender(config, context);
}

export const mqttConnector = (store: IdentityStore): Connector => ({
  createSession: (config: MqttSessionConfig, context: PartContext) => createSession(config, context, store),
  createReceiver,
  createSender,
});
