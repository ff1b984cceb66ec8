import { createTransport } from 'nodemailer';
import type { Sender } from '../../core/contracts.ts';
import type { Connector, PartContext } from '../connector.ts';
import type { SenderConfig } from '../spec.ts';
import { expectsTls, loadTls } from '../tls.ts';
import { EmailSender } from './sender.ts';
import { parseServer } from './server.ts';
import type { EmailOptions } from './spec.ts';

const CONNECT_TIMEOUT_MS = 15_000;
/** A server may scan a mail before it answers, and giving up then would send it twice. */
const SILENCE_TIMEOUT_MS = 120_000;

async function createSender({ options }: SenderConfig<EmailOptions>, context: PartContext): Promise<Sender> {
  const { host, port, secure, local } = parseServer(options.server);
  const { username: user, password: pass } = options;
  const tls = await loadTls(options.tls, context.configDir);
  const insists = expectsTls(options.tls);
  // With no password to guard, STARTTLS is taken as it comes, as among mail servers: a relay signs its own certificate.
  if (!secure && !insists && user === undefined) tls.rejectUnauthorized = false;
  const transport = createTransport({
    ...{ host, port, secure, tls },
    requireTLS: insists || (user !== undefined && !local),
    auth: user === undefined ? undefined : { user, pass },
    dnsTimeout: CONNECT_TIMEOUT_MS,
    connectionTimeout: CONNECT_TIMEOUT_MS,
    greetingTimeout: 2 * CONNECT_TIMEOUT_MS,
    socketTimeout: SILENCE_TIMEOUT_MS,
  });
  return new EmailSender(options, transport, context);
}

export const connector: Connector = { createSender };
