import { isLoopback } from '../../core/address.ts';

const SUBMISSION_PORT = 587;
const TLS_PORT = 465;

export interface SmtpServer {
  host: string;
  port: number;
  /** TLS from the first byte, as opposed to STARTTLS. */
  secure: boolean;
  local: boolean;
}

export function serverProblem(text: string): string | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url?.hostname || !/^smtps?:$/.test(url.protocol) || url.pathname.length > 1 || url.search)
    return 'expected a mail server, such as smtp://HOST:587 or smtps://HOST:465';
  return url.username || url.password ? 'write the login as username and password' : undefined;
}

export function parseServer(text: string): SmtpServer {
  const url = new URL(text);
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const port = Number(url.port) || (url.protocol === 'smtps:' ? TLS_PORT : SUBMISSION_PORT);
  return { host, port, secure: url.protocol === 'smtps:' || port === TLS_PORT, local: isLoopback(host) };
}
