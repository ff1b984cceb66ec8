import { execFileSync } from 'node:child_process';

export const LINK_PACKAGES = ['iproute2'];

/** Runs this program again, in a network namespace whose loopback has Ethernet's packet size and this rate. */
export function runOnLimitedLink(rate: string, args: string[]): void {
  const limit = `ip link set lo up mtu 1500 && tc qdisc add dev lo root tbf rate ${rate} burst 256k latency 200ms`;
  const namespaces = process.getuid?.() === 0 ? ['--net'] : ['--net', '--map-root-user'];
  const program = [process.execPath, ...process.execArgv, process.argv[1] as string, ...args];
  execFileSync('unshare', [...namespaces, 'sh', '-c', `${limit} && exec "$@"`, 'sh', ...program], {
    stdio: 'inherit',
    env: { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` },
  });
}
