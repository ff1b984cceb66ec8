import { type Address, isLoopback } from '../core/address.ts';
import type { HttpConfig } from './config.ts';
import type { Endpoint } from './endpoint.ts';

export type ListenerName = 'http.listen' | 'http.admin_addr' | 'http.monitor_addr';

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
  return addresses;
}

/** Whether other machines can reach streams and `http` receivers. */
export function servesBeyondLoopback(http: HttpConfig): boolean {
  return [...listenerAddresses(http)].some(([name, { host }]) => name !== 'http.monitor_addr' && !isLoopback(host));
}

export function isServedBy(listener: ListenerName, endpoint: Endpoint, hasAdminListener: boolean): boolean {
  if (listener === 'http.monitor_addr') return /^\/(metrics$|api\/v1\/monitor\/)/.test(endpoint.path);
  return listener === 'http.admin_addr' || !hasAdminListener || endpoint.access !== 'admin';
}
