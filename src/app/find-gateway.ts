import { type Address, formatAddress } from '../core/address.ts';
import { OperatorError } from '../core/errors.ts';
import { listenerAddresses } from '../http/addresses.ts';
import { askHolder, type Holder } from './instance-lock.ts';
import { readAdminKey } from './keys.ts';
import { candidateLocations, type Location, type LocationOptions, lastStateDir } from './locations.ts';

const LOOPBACK_FOR_WILDCARD: Readonly<Record<string, string>> = {
  '': '127.0.0.1',
  '0.0.0.0': '127.0.0.1',
  '::': '::1',
};

/** The URL by which a listener is reached from this box. */
export function localUrl({ host, port }: Address, tls: boolean): string {
  return `${tls ? 'https' : 'http'}://${formatAddress({ host: LOOPBACK_FOR_WILDCARD[host] ?? host, port })}`;
}

/** A gateway on a read-only or full card cannot make its socket, so its config has to say where it is. */
async function accessFromConfig(location: Location): Promise<Holder['access']> {
  const { ConfigFile } = await import('./config-file.ts');
  const file = new ConfigFile(location);
  const { http, bridge } = (await file.parse(await file.read())).config;
  const key = http.admin_api_key ?? (await readAdminKey(bridge.state_dir));
  const addresses = listenerAddresses(http);
  const address = addresses.get('http.admin_addr') ?? addresses.get('http.listen');
  if (!key || !address?.port) return undefined;
  return { adminUrl: localUrl(address, Boolean(http.tls_cert_file)), key, listeners: {} };
}

export async function findGateway(options: LocationOptions): Promise<Holder['access']> {
  const locations = candidateLocations(options);
  for (const location of locations) {
    const holder = await askHolder(lastStateDir(location));
    if (holder?.access) return holder.access;
    if (holder) throw new OperatorError('the gateway is starting or stopping; try again in a moment');
  }
  for (const location of locations) {
    const access = await accessFromConfig(location).catch(() => undefined);
    if (access) return access;
  }
  return undefined;
}
