import { formatAddress, isLoopback } from '../../core/address.ts';

const DEFAULT_PORTS: Readonly<Record<string, number>> = {
  tcp: 1883,
  mqtt: 1883,
  ssl: 8883,
  tls: 8883,
  mqtts: 8883,
  'mqtt+ssl': 8883,
  tcps: 8883,
  ws: 80,
  wss: 443,
};

export interface BrokerUrl {
  host: string;
  port: number;
  secure: boolean;
  /** The whole URL, if the broker is reached by WebSocket. */
  websocket: string | undefined;
}

/** It never quotes the text, which may hold a password. */
export function brokerUrlProblem(text: string): string | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url?.hostname || !Object.hasOwn(DEFAULT_PORTS, url.protocol.slice(0, -1))) {
    return `expected a URL such as tcp://broker.lan:1883; the schemes are ${Object.keys(DEFAULT_PORTS).join(', ')}`;
  }
  if (url.username || url.password) return 'put the login in `username` and `password`, not in the URL';
  return url.hash ? 'a broker URL has no # part' : undefined;
}

/** For text that has no `brokerUrlProblem`. */
export function parseBrokerUrl(text: string): BrokerUrl {
  const url = new URL(text);
  const scheme = url.protocol.slice(0, -1);
  const defaultPort = DEFAULT_PORTS[scheme] ?? 0;
  return {
    host: url.hostname.replace(/^\[|\]$/g, '').toLowerCase(),
    port: Number(url.port || defaultPort),
    secure: defaultPort === 8883 || scheme === 'wss',
    websocket: scheme.startsWith('ws') ? url.href : undefined,
  };
}

export function brokerUrls(options: {
  broker_url?: string | undefined;
  broker_urls?: string[] | undefined;
}): BrokerUrl[] {
  return (options.broker_urls ?? [options.broker_url ?? []].flat()).map(parseBrokerUrl);
}

/** The same for each spelling of one broker's URL. */
export function brokerName({ host, port }: BrokerUrl): string {
  return formatAddress({ host: host === '127.0.0.1' ? 'localhost' : host, port });
}

export const PLAINTEXT_LOGIN =
  'the login would cross the network unencrypted: use a TLS scheme such as mqtts://, or set allow_plaintext_credentials: true';

export function exposesLogin(url: BrokerUrl): boolean {
  return !url.secure && !isLoopback(url.host);
}
