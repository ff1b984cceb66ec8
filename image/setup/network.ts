import { isLoopback } from '../../src/core/address.ts';
import type { Box } from './box.ts';

export interface NetworkAddress {
  device: string;
  address: string;
  /** False for the 169.254 address that the box takes when no router answers. */
  isRouted: boolean;
}

export function networkAddresses(box: Box): NetworkAddress[] {
  return [...box.run('ip', ['-4', '-oneline', 'address']).output.matchAll(/^\d+: (\S+)\s+inet ([\d.]+)/gm)]
    .map(([, device = '', address = '']) => ({ device, address, isRouted: !address.startsWith('169.254.') }))
    .filter(({ address }) => !isLoopback(address));
}
