import { createHash, generateKeyPairSync, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { get as getSecure } from 'node:https';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, test, vi } from 'vitest';
import { deferred } from '../../src/core/waiting.ts';
import { servesBeyondLoopback } from '../../src/http/addresses.ts';
import { httpSchema } from '../../src/http/config.ts';
import type { Endpoint } from '../../src/http/endpoint.ts';
import { issueCertificate } from '../support/certificates.ts';
import { scratchDir } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';
import { ADMIN_KEY, call, ENGINES, send, serve } from './harness.ts';

const MIB = 1 << 20;
const ok: Endpoint = { method: 'GET', path: '/ok', access: 'open', summary: '', handle: () => ({ body: 'ok' }) };
const echo: Endpoint = {
  ...ok,
  method: 'POST',
  path: '/echo',
  maxBodyBytes: 100_000,
  handle: ({ body }) => ({ body }),
};
const BOTH_PORTS = { stream_listen: '127.0.0.1:0' };

test('the stream port serves what dashboards read, and no admin path or body', async () => {
  const endpoints: Endpoint[] = [
    { ...ok, dashboard: true },
    { ...ok, path: '/other' },
    { ...ok, path: '/admin', access: 'admin', dashboard: true },
    { ...echo, path: '/ok' },
    echo,
  ];
  const { server, port, url } = await serve('auto', endpoints, BOTH_PORTS);
  const streamUrl = `http://127.0.0.1:${server.streamAddress?.port}`;
  const headers = { 'X-API-Key': ADMIN_KEY };
  const statuses = (base: string) =>
    Promise.all([
      ...['/ok', '/other', '/admin'].map(async (path) => (await call(base + path, { headers })).status),
      ...['/ok', '/echo'].map(async (path) => (await call(base + path, { method: 'POST', body: 'x' })).status),
    ]);
  expect(await statuses(url)).toEqual([200, 200, 200, 200, 200]);
  expect(await statuses(streamUrl)).toEqual([200, 404, 404, 405, 404]);
  expect((await call(`${streamUrl}/other`)).json().error).toContain(`on port ${port}`);
  expect(servesBeyondLoopback(httpSchema.parse({ stream_listen: '0.0.0.0:1' }))).toBe(false);
});

const POST = 'POST /echo HTTP/1.1\r\nHost: localhost\r\n';
const BODY = 'Content-Length: 2\r\n\r\nok';

test.each([
  ['HTTP/1.0', `POST /echo HTTP/1.0\r\n${BODY}`],
  ['no Host', `POST /echo HTTP/1.1\r\n${BODY}`],
  ['a header name with _', `${POST}device_id: 7\r\n${BODY}`],
  ['5 kB of cookies', `${POST}Cookie: a=${'c'.repeat(5000)}\r\n${BODY}`],
  ['100 headers', `${POST}${'A: b\r\n'.repeat(100)}${BODY}`],
  ['a whole URL as the target', `POST http://localhost:8080/echo?a=1 HTTP/1.1\r\nHost: localhost\r\n${BODY}`],
  ['lines that end in LF', `${POST}Connection: keep-alive\r\n${BODY}`.replaceAll('\r', '')],
  ['lines that end both ways', `${POST}Content-Length: 2\n\nok`],
  ['an empty line first', `\r\n${POST}${BODY}`],
  ['an offer of HTTP/2', `${POST}Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n${BODY}`],
  ['Expect: 100-continue', `${POST}Expect: 100-continue\r\n${BODY}`],
  ['a character set as the encoding', `${POST}Content-Encoding: UTF-8\r\n${BODY}`],
])('the main port answers %s, whole or in pieces', async (_, text) => {
  const { port } = await serve('auto', [echo], BOTH_PORTS);
  for (const size of [text.length, Math.ceil(text.length / 7)]) {
    const peer = send(port, '');
    for (let at = 0; at < text.length; at += size) {
      peer.socket.write(text.slice(at, at + size));
      await sleep(2);
    }
    await waitFor(() => /HTTP\/1.1 200.*\r\n\r\nok$/s.test(peer.answer));
  }
});

test('what is not HTTP is refused at once', async () => {
  const peer = send((await serve('auto', [])).port, '\x16\x03\x01\x02\x00');
  await waitFor(() => peer.answer.startsWith('HTTP/1.1 400'));
});

describe.each(ENGINES)('the %s engine', (engine) => {
  test.each([
    'Content-Length: 0\r\nContent-Length: 39',
    'Content-Length: 39\r\nContent-Length: 0',
    'Content-Length: 0\r\nTransfer-Encoding: chunked',
  ])('%j reaches no handler on either port, and ends the connection', async (framing) => {
    const handle = vi.fn(ok.handle);
    const endpoints = [ok, echo].map((endpoint) => ({ ...endpoint, handle, dashboard: true }));
    const { server } = await serve(engine, endpoints, BOTH_PORTS);
    for (const address of [server.address, server.streamAddress]) {
      const peer = send(address?.port, `${POST}${framing}\r\n\r\nGET /ok HTTP/1.1\r\nHost: localhost\r\n\r\n\r\n`);
      await waitFor(() => peer.socket.closed);
      expect(peer.answer).toMatch(/^$|^HTTP\/1.1 400/);
    }
    expect(handle).not.toHaveBeenCalled();
  });

  test('unpacks a body within its limit, and refuses what it cannot unpack', async () => {
    const { url } = await serve(engine, [echo]);
    const post = (encoding: string, body: Buffer) =>
      call(`${url}/echo`, { method: 'POST', headers: { 'Content-Encoding': encoding }, body });
    expect((await post('GZIP', gzipSync('warm'))).text).toBe('warm');
    expect((await post('deflate', deflateSync('warm'))).text).toBe('warm');
    expect((await post('gzip', gzipSync(Buffer.alloc(100_000)))).bytes.length).toBe(100_000);
    expect((await post('gzip', gzipSync(Buffer.alloc(100_001)))).status).toBe(413);
    expect((await post('gzip', gzipSync('warm').subarray(0, -3))).status).toBe(400);
    expect((await post('gzip', Buffer.from('warm'))).json().error).toContain('Content-Encoding');
    expect((await post('br', Buffer.from('warm'))).status).toBe(415);
  });

  const uploading = (handle: Endpoint['handle']): Endpoint => ({
    ...echo,
    streamsBody: true,
    maxBodyBytes: 32 * MIB,
    handle,
  });
  const digest = async (chunks: AsyncIterable<Buffer> | Buffer[]) => {
    const hash = createHash('sha256');
    for await (const chunk of chunks) hash.update(chunk);
    return hash.digest('hex');
  };

  test('an upload waits for its reader, and arrives whole', async () => {
    const go = deferred();
    let held = () => 0;
    const { url } = await serve(engine, [
      uploading(async ({ upload }) => {
        held = () => upload.readableLength;
        await go.promise;
        return { body: await digest(upload) };
      }),
    ]);
    const body = randomBytes(32 * MIB);
    const reply = call(`${url}/echo`, { method: 'POST', body });
    await waitFor(() => held() > 0);
    await sleep(100);
    expect(held()).toBeLessThan(2 * MIB);
    go.resolve();
    expect((await reply).text).toBe(await digest([body]));
    expect((await call(`${url}/echo`, { method: 'POST' })).text).toBe(await digest([]));
  });

  test('an upload that is too large or cut short fails, and never ends as if whole', async () => {
    const outcomes: string[] = [];
    const { url, port } = await serve(engine, [
      {
        ...uploading(async ({ upload }) => {
          outcomes.push('begun');
          await digest(upload).catch((error) => {
            outcomes.push(error.message);
            throw error;
          });
          return { body: 'whole' };
        }),
        maxBodyBytes: 1000,
      },
    ]);
    for (const headers of [{}, { 'Transfer-Encoding': 'chunked' }]) {
      expect((await call(`${url}/echo`, { method: 'POST', headers, body: Buffer.alloc(1001) })).status).toBe(413);
    }
    outcomes.length = 0;
    const peer = send(port, `${POST}Content-Length: 10\r\n\r\n12345`);
    await waitFor(() => outcomes.length);
    peer.socket.destroy();
    await waitFor(() => outcomes[1] === 'the body was cut short');
  });

  test('a reply that comes before the end of an upload reaches its sender', async () => {
    const { url } = await serve(engine, [uploading(() => sleep(20, { status: 409, body: 'busy' }))]);
    const headers = { Connection: 'keep-alive' };
    expect((await call(`${url}/echo`, { method: 'POST', headers, body: Buffer.alloc(8 * MIB) })).text).toBe('busy');
  });
});

test('an early refusal leaves a connection that is to be closed open until the body has come', async () => {
  const { port } = await serve('node', [{ ...echo, access: 'admin' }]);
  const peer = send(port, `${POST}Connection: close\r\nContent-Length: ${2 * MIB}\r\n\r\n`);
  await waitFor(() => peer.answer.includes('"error"'));
  await sleep(100);
  expect(peer.socket.readableEnded).toBe(false);
  await new Promise((sent, failed) =>
    peer.socket.write(Buffer.alloc(2 * MIB), (error) => (error ? failed(error) : sent(0))),
  );
  await waitFor(() => peer.socket.readableEnded);
  expect(peer.answer).toMatch(/^HTTP\/1.1 401/);
});

test('a sender that asks first is refused before it sends its body', async () => {
  const { url } = await serve('auto', [{ ...echo, access: 'admin' }]);
  const asked = vi.fn();
  const headers = { Expect: '100-continue', 'Content-Length': 10 };
  const outgoing = request(`${url}/echo`, { method: 'POST', headers }).on('continue', asked);
  expect((await once(outgoing, 'response'))[0].statusCode).toBe(401);
  expect(asked).not.toHaveBeenCalled();
  outgoing.destroy();
});

test('a reload to an EC certificate with the old RSA key is refused, and TLS takes large cookies', async () => {
  const directory = scratchDir();
  const issuer = issueCertificate({ name: 'ca' });
  const hosts = ['127.0.0.1'];
  const rsa = issueCertificate({ name: 'a', issuer, hosts, keys: generateKeyPairSync('rsa', { modulusLength: 2048 }) });
  const files = { tls_cert_file: join(directory, 'cert.pem'), tls_key_file: join(directory, 'key.pem') };
  writeFileSync(files.tls_cert_file, rsa.cert);
  writeFileSync(files.tls_key_file, rsa.key);
  const { server, apply } = await serve('auto', [{ ...ok, dashboard: true }], { ...files, ...BOTH_PORTS });
  writeFileSync(files.tls_cert_file, issueCertificate({ name: 'b', issuer, hosts }).cert);
  await expect(apply({})).rejects.toThrow(/http.tls_key_file is not the key.*certificate is EC.*key is RSA/);
  for (const address of [server.address, server.streamAddress]) {
    const options = { ...address, path: '/ok', ca: issuer.cert, agent: false, headers: { Cookie: 'c'.repeat(60_000) } };
    expect((await once(getSecure(options), 'response'))[0].statusCode).toBe(200);
  }
});
