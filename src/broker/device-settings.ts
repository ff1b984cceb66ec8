import { hostname, networkInterfaces } from 'node:os';
import { type Address, isLoopback } from '../core/address.ts';
import type { AddedUser } from './shapes.ts';

/** An IPv4 address, since many devices resolve no `.local` name and speak no IPv6. */
function reachableHost(host: string): string {
  if (host !== '0.0.0.0' && host !== '::') return host || '127.0.0.1';
  const addresses = Object.values(networkInterfaces()).flat();
  return addresses.find((entry) => entry?.family === 'IPv4' && !entry.internal)?.address ?? hostname();
}

export function deviceSettings(plain: Address | undefined, tls: Address | undefined): AddedUser['settings'] {
  const open = [plain, tls].find((address) => address && !isLoopback(address.host || 'localhost'));
  const shown = open ?? plain ?? tls;
  return shown && { host: reachableHost(shown.host), port: plain?.port, tls_port: tls?.port, loopback_only: !open };
}
