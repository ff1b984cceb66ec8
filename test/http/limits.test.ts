import { readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import type { Endpoint } from '../../src/http/endpoint.ts';
import type { OpenResponse } from '../../src/http/open-response.ts';
import { waitFor } from '../support/wait.ts';
import { call, ENGINES, send, serve } from './harness.ts';

const MIB = 1 << 20;
const common = { access: 'open', summary: '' } as const;
const upload: Endpoint = { ...common, method: 'POST', path: '/in', maxBodyBytes: MIB, handle: () => ({ body: 'ok' }) };
const metrics: Endpoint = { ...common, method: 'GET', path: '/metrics', handle: () => ({ body: 'ok' }) };

const startUpload = (port: number) =>
  send(port, `POST /in HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${MIB}\r\n\r\nx`);

/** What the kernel holds for the connections accepted on a port. */
function unsentBytes(port: number) {
  const rows = readFileSync('/proc/net/tcp', 'latin1')
    .split('\n')
    .map((line) => line.trim().split(/ +/));
  const accepted = rows.filter(
    ([, local = '', , state]) => Number.parseInt(local.slice(-4), 16) === port && state === '01',
  );
  return Math.max(...accepted.map((columns) => Number.parseInt(columns[4] as string, 16)));
}

describe.each(ENGINES)('the %s engine', (engine) => {
  test.runIf(process.platform === 'linux')('the kernel holds little for a frozen reader', async () => {
    let response: OpenResponse | undefined;
    const open = (opened: OpenResponse) => {
      response = opened;
      opened.write([Buffer.alloc(16 * MIB)]);
    };
    const { port, logs } = await serve(engine, [{ ...metrics, handle: () => ({ open }) }]);
    send(port, 'GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n').socket.pause();
    await waitFor(() => response?.blocked);
    expect(unsentBytes(port)).toBeGreaterThan(0);
    expect(unsentBytes(port)).toBeLessThan(MIB / 2);
    expect(logs.join()).not.toContain('frozen');
  });

  test('a URL may have 32 KiB', async () => {
    const { url } = await serve(engine, [metrics]);
    const status = async (bytes: number) => (await call(`${url}/metrics?${'q'.repeat(bytes - 8)}`)).status;
    expect([await status(32_768), await status(32_769)]).toEqual([200, 414]);
  });

  test('past 32 MiB of unfinished bodies the next is refused, and silent ones make room after 10 s', async () => {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    onTestFinished(() => void vi.useRealTimers());
    const { port, url } = await serve(engine, [upload]);
    const peers = Array.from({ length: 34 }, () => startUpload(port));
    const answered = (status: number) => peers.filter(({ answer }) => answer.startsWith(`HTTP/1.1 ${status}`)).length;
    await waitFor(() => answered(503) === 1);
    expect((await call(`${url}/in`, { method: 'POST', body: 'small' })).status).toBe(200);
    vi.advanceTimersByTime(11_000);
    vi.useRealTimers();
    await waitFor(() => answered(408) === 33);
    expect((await call(`${url}/in`, { method: 'POST', body: Buffer.alloc(MIB) })).status).toBe(200);
  });
});

test.each([
  ['HTTP/1.0', 'GET /metrics HTTP/1.0\r\n\r\n'],
  ['no Host', 'GET /metrics HTTP/1.1\r\n\r\n'],
  ['100 headers', `GET /metrics HTTP/1.1\r\nHost: localhost\r\n${'A: b\r\n'.repeat(100)}\r\n`],
  ['large cookies', `GET /metrics HTTP/1.1\r\nHost: localhost\r\nCookie: ${'c'.repeat(60_000)}\r\n\r\n`],
])('admin_addr and monitor_addr answer %s, whichever engine serves the streams', async (_, request) => {
  const { server } = await serve('auto', [metrics], { admin_addr: '127.0.0.1:0', monitor_addr: '127.0.0.1:0' });
  for (const address of [server.adminAddress, server.monitorAddress]) {
    const peer = send(address?.port, request);
    await waitFor(() => /^HTTP\/1.1 200.*ok$/s.test(peer.answer));
  }
});

test.runIf(process.platform === 'linux')('without Perl it still serves, and says what to do', async () => {
  vi.stubEnv('PATH', '/nowhere');
  onTestFinished(() => void vi.unstubAllEnvs());
  const { url, logs } = await serve('auto', [metrics]);
  expect((await call(`${url}/metrics`)).status).toBe(200);
  expect(logs.join()).toContain('tcp_notsent_lowat');
});
