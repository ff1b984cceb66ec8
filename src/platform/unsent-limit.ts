// Linux keeps up to 4 MB for each peer that stops reading, and once a few hundred have, it slows every TCP connection
// of the machine. TCP_NOTSENT_LOWAT bounds that without slowing a distant reader, and accepted sockets inherit it.
// Neither Node nor uWS can set it, so a child that shares the listening socket does. Every Debian has Perl.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readlinkSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { MEMORY_BYTES } from './memory.ts';

const IPPROTO_TCP = 6;
const TCP_NOTSENT_LOWAT = 25;
const LISTENING = '0A';
/** The kernel's allowance for TCP is a sixteenth of the memory, so this leaves room for about 1,000 frozen peers. */
const UNSENT_BYTES = Math.round(Math.min(Math.max(MEMORY_BYTES / 16_384, 16 * 1024), 256 * 1024));

async function listeningSockets(port: number): Promise<string[]> {
  const sockets: string[] = [];
  for (const name of ['tcp', 'tcp6']) {
    // There is no tcp6 where IPv6 is off.
    const table = await open(`/proc/self/net/${name}`).catch(() => undefined);
    for await (const line of table?.readLines() ?? []) {
      const [number, local = '', , state, , , , , , inode] = line.trim().split(/ +/);
      if (number === 'sl') continue;
      // Linux lists listeners first. After a restart, thousands of closed connections may follow.
      if (state !== LISTENING) break;
      if (Number.parseInt(local.slice(-4), 16) === port) sockets.push(`socket:[${inode}]`);
    }
    await table?.close();
  }
  return sockets;
}

function opens(descriptor: string, sockets: readonly string[]): boolean {
  try {
    return sockets.includes(readlinkSync(`/proc/self/fd/${descriptor}`));
  } catch {
    // It has been closed since the folder was read.
    return false;
  }
}

/** Bounds what the kernel holds for each connection that this process accepts on a port from now on. */
export async function limitUnsentBytes(port: number): Promise<void> {
  if (process.platform !== 'linux') return;
  const sockets = await listeningSockets(port);
  const descriptors = readdirSync('/proc/self/fd').filter((descriptor) => opens(descriptor, sockets));
  if (descriptors.length === 0) throw new Error('/proc does not list the socket');
  const set = `setsockopt(S, ${IPPROTO_TCP}, ${TCP_NOTSENT_LOWAT}, ${UNSENT_BYTES})`;
  const script = `open(S, "+<&=$_") && ${set} or exit 1 for 3..${2 + descriptors.length}`;
  const child = spawn('perl', ['-e', script], {
    stdio: ['ignore', 'ignore', 'ignore', ...descriptors.map(Number)],
    env: { PATH: process.env.PATH },
  });
  if ((await once(child, 'exit'))[0] !== 0) throw new Error('setsockopt failed');
}
