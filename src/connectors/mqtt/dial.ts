import type { ClientRequestArgs } from 'node:http';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { OperatorError } from '../../core/errors.ts';
import { readCredentials } from '../credentials.ts';
import { loadTls, serverName, type TlsOptions } from '../tls.ts';
import { type BrokerUrl, exposesLogin, PLAINTEXT_LOGIN } from './broker-url.ts';
import type { MqttSessionConfig } from './config.ts';

export interface Secrets {
  username: string | undefined;
  password: string | undefined;
  tls: TlsOptions | undefined;
}

/** Read again for each attempt, so that a renewed certificate or password needs no reload. */
export async function loadSecrets({ options }: MqttSessionConfig, url: BrokerUrl, configDir: string): Promise<Secrets> {
  const { session } = options;
  const stored = await readCredentials(options.credentials_uri, configDir);
  const username = session.username ?? stored.username;
  const password = session.password ?? stored.password;
  if ((username || password) && exposesLogin(url) && !session.allow_plaintext_credentials) {
    throw new OperatorError(`credentials_uri: ${PLAINTEXT_LOGIN}`);
  }
  return { username, password, tls: url.secure ? await loadTls(session.tls, configDir, stored) : undefined };
}

/** Loads what this kind of URL needs, and returns a function that starts to connect. */
export async function dialer({ host, port, websocket }: BrokerUrl, tls: TlsOptions | undefined): Promise<() => Duplex> {
  if (websocket) {
    const { WebSocket, createWebSocketStream } = await import('ws');
    const options = { ...(tls as ClientRequestArgs | undefined), perMessageDeflate: false };
    return () => createWebSocketStream(new WebSocket(websocket, 'mqtt', options));
  }
  if (!tls) return () => connect({ host, port, noDelay: true });
  const secure = await import('node:tls');
  return () => secure.connect({ host, port, servername: serverName(host), ...tls }).setNoDelay();
}
