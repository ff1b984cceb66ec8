import type { Sender } from '../../core/contracts.ts';
import { throttled } from '../../platform/log.ts';
import type { Connector, PartContext, Serving } from '../connector.ts';
import { backoffOf } from '../reconnect.ts';
import { Redialer } from '../redialer.ts';
import { remoteSender } from '../remote-sender.ts';
import type { RedisSenderConfig } from './config.ts';
import { loadTarget, openConnection } from './connection.ts';
import { historyEndpoint } from './history.ts';
import { RedisWriter } from './writer.ts';

async function createSender(
  config: RedisSenderConfig,
  { link, log, configDir }: PartContext,
): Promise<Sender & Serving> {
  const { options } = config;
  // A missing or bad file fails the config now, and not each attempt to connect.
  await loadTarget(options, configDir);
  const warnings = throttled(log);
  const redialer = new Redialer(
    link,
    { backoff: backoffOf(options), connectTimeout: options.timeout },
    async (attempt) => {
      const connection = await openConnection(await loadTarget(options, configDir), options, attempt);
      return new RedisWriter(connection, options, attempt, warnings);
    },
  );
  return Object.assign(remoteSender(redialer), { endpoints: [historyEndpoint(config, () => redialer.demand().redis)] });
}

export const connector: Connector = { createSender };
