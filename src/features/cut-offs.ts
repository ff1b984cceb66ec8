import { formatAddress, isLoopback } from '../core/address.ts';
import { listenerAddresses } from '../http/addresses.ts';
import type { HttpConfig } from '../http/config.ts';
import { isHostAllowed } from '../http/origins.ts';

export interface Visitor {
  /** The request's Host header. */
  host: string | undefined;
  address: string;
}

function keyWarning(from: HttpConfig, to: HttpConfig): string | undefined {
  if (to.admin_api_key === from.admin_api_key) return undefined;
  return to.admin_api_key
    ? 'the admin key changes, which logs out every console; you will need the new key to log in again'
    : 'every console is logged out, and the new admin key will be only in admin.key, in the state folder of the box';
}

function addressWarning(from: HttpConfig, to: HttpConfig, visitor: Visitor): string | undefined {
  const [before, after] = [from, to].map((http) => {
    const addresses = listenerAddresses(http);
    return addresses.get('http.admin_addr') ?? addresses.get('http.listen');
  });
  if (!before || !after || formatAddress(before) === formatAddress(after)) return undefined;
  const isLocal = isLoopback(visitor.address);
  if (isLoopback(after.host) && !isLocal)
    return `the console moves to ${formatAddress(after)}, which only the box itself can reach`;
  const stillReached = ['0.0.0.0', '::'].includes(after.host) || (isLocal && after.host === '127.0.0.1');
  return before.port === after.port && stillReached ? undefined : `the console moves to ${formatAddress(after)}`;
}

function schemeWarning(from: HttpConfig, to: HttpConfig): string | undefined {
  if (Boolean(from.tls_cert_file) === Boolean(to.tls_cert_file)) return undefined;
  return `the console's address will start with ${to.tls_cert_file ? 'https' : 'http'}://`;
}

function hostWarning(from: HttpConfig, to: HttpConfig, { host }: Visitor): string | undefined {
  if (isHostAllowed(to, host) || !isHostAllowed(from, host)) return undefined;
  return `the console will no longer open at ${host}, since http.allowed_hosts does not list that name`;
}

/** The ways in which a change of the `http` section would cut this visitor off from the console. */
export function cutOffs(from: HttpConfig, to: HttpConfig, visitor: Visitor): string[] {
  return [keyWarning, addressWarning, schemeWarning, hostWarning].flatMap((warn) => warn(from, to, visitor) ?? []);
}
