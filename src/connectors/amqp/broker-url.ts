import { unescape as percentDecode } from 'node:querystring';

export interface AmqpUrl {
  secure: boolean;
  host: string;
  port: number;
  username: string | undefined;
  password: string | undefined;
  /** Decoded, without its leading slash. */
  path: string;
}

const SECURE_SCHEMES = ['amqps:', 'amqp+ssl:'];

export const BROKER_URL_HINT = 'expected amqp://HOST:PORT or amqps://HOST:PORT, with no ?query';

/** Undefined if the text is no AMQP URL. With no scheme it is a plain `amqp://` one. */
export function parseBrokerUrl(text: string): AmqpUrl | undefined {
  const url = URL.parse(text.includes('://') ? text : `amqp://${text}`);
  if (!url?.hostname || url.search || url.hash) return undefined;
  const secure = SECURE_SCHEMES.includes(url.protocol);
  if (!secure && url.protocol !== 'amqp:') return undefined;
  return {
    secure,
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port: Number(url.port || (secure ? 5671 : 5672)),
    username: percentDecode(url.username) || undefined,
    password: percentDecode(url.password) || undefined,
    path: percentDecode(url.pathname.slice(1)),
  };
}
