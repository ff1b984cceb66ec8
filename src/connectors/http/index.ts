import { OperatorError } from '../../core/errors.ts';
import { isPlaceholderKey, MIN_KEY_LENGTH } from '../../core/limits.ts';
import type { Streams } from '../../stream/streams.ts';
import type { Connector, PartContext } from '../connector.ts';
import { readCredentials } from '../credentials.ts';
import { HttpReceiver } from './receiver.ts';
import { SseSender } from './sender.ts';
import type { HttpReceiverConfig, SseSenderConfig } from './spec.ts';

/** As in GoBridge, a credentials file gives the key as its password. */
async function keyOf(
  { options }: HttpReceiverConfig | SseSenderConfig,
  configDir: string,
): Promise<string | undefined> {
  if (options.api_key !== undefined || options.credentials_uri === undefined) return options.api_key;
  const { password = '' } = await readCredentials(options.credentials_uri, configDir);
  if (isPlaceholderKey(password))
    throw new OperatorError('credentials_uri: its Password is a placeholder; choose a key');
  if (password.length >= MIN_KEY_LENGTH) return password;
  throw new OperatorError(
    `credentials_uri: its Password is the API key, and needs at least ${MIN_KEY_LENGTH} characters`,
  );
}

export const httpConnector = (streams: Streams): Connector => ({
  createReceiver: async (config: HttpReceiverConfig, context: PartContext) =>
    new HttpReceiver(config, await keyOf(config, context.configDir), context.link),
  createSender: async (config: SseSenderConfig, context: PartContext) =>
    new SseSender(config, await keyOf(config, context.configDir), { streams, link: context.link }),
});
