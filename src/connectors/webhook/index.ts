import type { Sender } from '../../core/contracts.ts';
import type { Connector, PartContext } from '../connector.ts';
import type { SenderConfig } from '../spec.ts';
import { loadTls } from '../tls.ts';
import { Client } from './client.ts';
import { WebhookSender } from './sender.ts';
import type { WebhookOptions } from './spec.ts';
import { parseUrl } from './url.ts';

async function createSender({ options }: SenderConfig<WebhookOptions>, context: PartContext): Promise<Sender> {
  const url = parseUrl(options.url);
  if (options.username !== undefined) url.username = encodeURIComponent(options.username);
  if (options.password !== undefined) url.password = encodeURIComponent(options.password);
  const tls = await loadTls(options.tls, context.configDir);
  return new WebhookSender(options, await Client.create(url, options.method, options.timeout, tls), context.link);
}

export const connector: Connector = { createSender };
