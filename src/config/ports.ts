import type { Report } from '../connectors/spec.ts';
import type { Address } from '../core/address.ts';
import { listenerAddresses } from '../http/addresses.ts';
import type { Sections } from './sections.ts';

const covers = (host: string, other: string): boolean =>
  host === other || host === '::' || (host === '0.0.0.0' && !other.includes(':'));

/** Reports each listener that asks for the socket of an earlier one. */
export function checkPorts({ http, broker }: Sections, report: Report): void {
  const listeners: [string, Address][] = [...listenerAddresses(http)];
  for (const [key, value] of Object.entries(broker ?? {})) {
    if (!key.endsWith('listen') || !value) continue;
    const { host, port } = value as Address;
    listeners.push([`broker.${key}`, { host: host || '127.0.0.1', port }]);
  }
  for (const [index, [name, { host, port }]] of listeners.entries()) {
    const [earlier] =
      listeners
        .slice(0, index)
        .find(([, other]) => other.port === port && (covers(host, other.host) || covers(other.host, host))) ?? [];
    if (earlier && port !== 0) report(name.split('.'), `${earlier} already has the port ${port}`);
  }
}
