import type { Receiver, Sender } from '../../core/contracts.ts';
import { ignore } from '../../core/waiting.ts';
import type { Connector, PartContext } from '../connector.ts';
import { type Attempt, Redialer } from '../redialer.ts';
import { remoteSender } from '../remote-sender.ts';
import type { ReceiverConfig, SenderConfig } from '../spec.ts';
import { Producers } from './producers.ts';
import { PulsarReceiver } from './receiver.ts';
import { UpgradeRefusal } from './refusal.ts';
import { loadServer, type PulsarServer, PulsarSocket, timing } from './socket.ts';
import type { PulsarReceiverOptions, PulsarSenderOptions, TopicOptions } from './spec.ts';

const UNAUTHORIZED = 401;
const BAD_GATEWAY = 502;

/**
 * A sender knows no topic until a message comes, so it asks the admin API for something harmless. Being forbidden will
 * do: it shows that Pulsar is there and knows the token.
 */
function probe(server: PulsarServer, attempt: Attempt): Promise<void> {
  return new Promise((resolve, reject) => {
    const lost = (error: Error): void =>
      error instanceof UpgradeRefusal && error.status !== UNAUTHORIZED && error.status < BAD_GATEWAY
        ? resolve()
        : reject(error);
    const socket = new PulsarSocket(server, '/admin/v2/brokers/version', { frame: ignore, lost });
    attempt.onEnd(() => socket.close());
  });
}

async function createSender(
  { options }: SenderConfig<PulsarSenderOptions>,
  { link, configDir }: PartContext,
): Promise<Sender> {
  await loadServer(options, configDir);
  const redialer = new Redialer(link, timing(options), async (attempt) => {
    const server = await loadServer(options, configDir);
    await probe(server, attempt);
    return new Producers(server, options, attempt);
  });
  return remoteSender(redialer);
}

async function createReceiver(
  config: ReceiverConfig<PulsarReceiverOptions, TopicOptions>,
  context: PartContext,
): Promise<Receiver> {
  await loadServer(config.options, context.configDir);
  return new PulsarReceiver(config, context);
}

export const connector: Connector = { createReceiver, createSender };
