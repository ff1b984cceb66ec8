import { type Address, isLoopback } from '../core/address.ts';
import type { HttpConfig } from './config.ts';
import type { Endpoint } from './endpoint.ts';

export type ListenerName = 'http.listen' | 'http.stream_listen' | 'http.admin_addr' | 'http.monitor_addr';

const WILDCARD_HOSTS = ['0.0.0.0', '::'];

/** The sockets that a config asks for. Keys that name the same socket share one. */
export function listenerAddresses(http: HttpConfig): Map<ListenerName, Address> {
  const defaultHost = process.env.EDGEBRIDGE_DEFAULT_HOST || '127.0.0.1';
  // GoBridge has no `listen`, so its files give the main port's host in admin_addr.
  const listen = !http.listen.host && http.admin_addr?.port === http.listen.port ? http.admin_addr : http.listen;
  const written = [
    ['http.listen', listen],
    ['http.admin_addr', http.admin_addr],
    ['http.monitor_addr', http.monitor_addr],
  ] as const;
  const addresses = new Map<ListenerName, Address>();
  for (const [name, address] of written) {
    if (!address) continue;
    const { port } = address;
    const host = address.host || defaultHost;
    const covers = (other: Address): boolean =>
      other.port === port && (other.host === host || (!address.host && WILDCARD_HOSTS.includes(other.host)));
    if (port === 0 || ![...addresses.values()].some(covers)) addresses.set(name, { host, port });
  }
  // It never shares a socket, since the other key would then serve more there than this one promises.
  const stream = http.stream_listen;
  if (stream) addresses.set('http.stream_listen', { host: stream.host || defaultHost, port: stream.port });
  return addresses;
}

/** Whether other machines can reach `http` receivers. */
export function servesBeyondLoopback(http: HttpConfig): boolean {
  const addresses = listenerAddresses(http);
  return [addresses.get('http.listen'), addresses.get('http.admin_addr')].some((one) => one && !isLoopback(one.host));
}

export function isServedBy(listener: ListenerName, endpoint: Endpoint, hasAdminListener: boolean): boolean {
  if (listener === 'http.monitor_addr') return /^\/(metrics$|api\/v1\/monitor\/)/.test(endpoint.path);
  if (listener === 'http.stream_listen') return endpoint.dashboard === true && endpoint.access !== 'admin';
  return listener === 'http.admin_addr' || !hasAdminListener || endpoint.access !== 'admin';
}
