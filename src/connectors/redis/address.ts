import { type Address, parseAddress } from '../../core/address.ts';

/** `HOST:PORT` or `HOST`, which `redis://` may precede, or `rediss://` for TLS. */
export function parseRedisAddress(text: string): (Address & { secure: boolean }) | undefined {
  const [, scheme, rest = ''] = /^(?:(rediss?):\/\/)?(.*?)\/?$/is.exec(text) ?? [];
  const address = parseAddress(rest) ?? parseAddress(`${rest}:6379`);
  if (!address?.host || address.port === 0) return undefined;
  return { host: address.host.toLowerCase(), port: address.port, secure: scheme?.toLowerCase() === 'rediss' };
}
