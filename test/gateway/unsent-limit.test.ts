import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Server } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { limitUnsentBytes } from '../../src/platform/unsent-limit.ts';

async function listening() {
  const server = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return { server, port: (server.address() as AddressInfo).port };
}

/** TCP_NOTSENT_LOWAT, which is 0 until it is set. */
function unsentLimitOf(server: Server) {
  const script = 'open(S, "+<&=3"); print unpack("i", getsockopt(S, 6, 25))';
  const { fd } = (server as unknown as { _handle: { fd: number } })._handle;
  return Number(execFileSync('perl', ['-e', script], { stdio: ['ignore', 'pipe', 'inherit', fd] }));
}

test.runIf(process.platform === 'linux')(
  'the listener on a port is found among many sockets, and no file is left open',
  async () => {
    const all = await Promise.all(Array.from({ length: 60 }, listening));
    const clients = all.flatMap(({ port }) => [1, 2, 3].map(() => connect(port, '127.0.0.1')));
    onTestFinished(() => {
      for (const client of clients) client.destroy();
    });
    await Promise.all(clients.map((client) => once(client, 'connect')));
    await limitUnsentBytes(all[0]?.port as number);
    const descriptors = readdirSync('/proc/self/fd').length;
    for (const { port } of all.filter((_, index) => index % 10 === 0)) await limitUnsentBytes(port);
    expect(all.map(({ server }) => unsentLimitOf(server) > 0)).toEqual(all.map((_, index) => index % 10 === 0));
    expect(readdirSync('/proc/self/fd').length).toBe(descriptors);
  },
);
