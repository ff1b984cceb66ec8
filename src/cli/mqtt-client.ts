// For commands that are clients of a broker.
import { randomBytes } from 'node:crypto';
import { urlToHttpOptions } from 'node:url';
import type { IClientOptions, MqttClient } from 'mqtt';
import { localUrl } from '../app/find-gateway.ts';
import { parseAddress } from '../core/address.ts';
import { OperatorError } from '../core/errors.ts';

export interface BrokerLogin {
  username?: string;
  password?: string;
}

export function parseBrokerFlag(flag: string, given: string): URL {
  const address = parseAddress(given);
  const url = address ? localUrl(address, false).replace('http', 'mqtt') : given;
  if (/^(mqtts?|wss?):\/\//.test(url) && URL.canParse(url)) return new URL(url);
  throw new OperatorError(`${flag}: expected HOST:PORT, or a URL such as mqtt://shed.local:1883`, { exitCode: 2 });
}

/** Given a URL, MQTT.js parses it in a way that Node 24 warns about. */
function placeOf(url: URL): IClientOptions {
  const { hostname, port, path, auth } = urlToHttpOptions(url);
  const protocol = url.protocol.slice(0, -1) as IClientOptions['protocol'];
  return {
    protocol,
    host: hostname ?? '',
    port: Number(port) || undefined,
    path: path ?? '',
    auth: auth ?? undefined,
  };
}

export async function connectToBroker(
  url: URL,
  { username, password }: BrokerLogin,
  options: IClientOptions = {},
): Promise<MqttClient> {
  // Bundled CommonJS has only a default export.
  const { connectAsync } = (await import('mqtt')).default;
  const login = username && { username, password: password ?? process.env.EDGEBRIDGE_MQTT_PASSWORD };
  const clientId = `edgebridge-${randomBytes(4).toString('hex')}`;
  return connectAsync('', { ...placeOf(url), ...login, clientId, connectTimeout: 10_000, ...options }, false);
}
