import { formatAddress, isLoopback, parseAddress } from '../../core/address.ts';
import type { Status } from '../../features/admin/shapes.ts';

const WILDCARDS = ['0.0.0.0', '::'];

export interface DashboardAddress {
  /** With no slash at the end. */
  url: string;
  /** No other machine can open it. */
  localOnly: boolean;
}

/** Where another device on the network should read streams and wall displays. `own` are the box's addresses. */
export function dashboardAddress(
  { listeners, https }: Pick<Status, 'listeners' | 'https'>,
  consoleUrl: string,
  own: readonly string[],
): DashboardAddress {
  const here = new URL(consoleUrl);
  const hostHere = here.hostname.replace(/^\[|\]$/g, '');
  const isLocal = isLoopback(hostHere) || hostHere.endsWith('.localhost');
  const [streams, main, admin = main] = ['streams', 'http', 'admin'].map((name) => parseAddress(listeners[name] ?? ''));
  const portHere = Number(here.port || (here.protocol === 'https:' ? 443 : 80));
  // Behind a proxy or a mapped port, the gateway's own ports may be out of reach.
  if (!isLocal && (portHere !== admin?.port || here.pathname !== '/')) return { url: consoleUrl, localOnly: false };

  const open = [streams, main].find((address) => address && !isLoopback(address.host));
  const chosen = open ?? streams ?? main;
  if (!chosen) return { url: consoleUrl, localOnly: isLocal };
  // Many tablets speak no IPv6 on a home network.
  const boxHost = isLocal ? (own.find((address) => !address.includes(':')) ?? hostHere) : hostHere;
  // A certificate is made out to the name in use.
  const host = WILDCARDS.includes(chosen.host) || (https && open) ? boxHost : chosen.host;
  const url = `${https ? 'https' : 'http'}://${formatAddress({ host, port: chosen.port })}`;
  return { url, localOnly: isLoopback(host) };
}
