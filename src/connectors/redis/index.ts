import type { Connector, PartContext } from '../connector.ts';
import type { RedisSenderConfig } from './config.ts';
import { loadTarget } from './connection.ts';
import { RedisSender } from './sender.ts';

async function createSender(config: RedisSenderConfig, context: PartContext): Promise<RedisSender> {
  // A missing or bad file fails the config now, and not each attempt to connect.
  await loadTarget(config.options, context.configDir);
  return new RedisSender(config, context);
}

export const connector: Connector = { createSender };
