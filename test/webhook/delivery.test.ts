import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { makeCertificates } from '../support/certificates.ts';
import { type Loose, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { openStream } from '../support/sse.ts';
import { waitFor } from '../support/wait.ts';
import { startReceiver } from './receiver.ts';

const TOKEN = 'T0KEN-in-the-path-123456';

async function startSite(to: Loose | Loose[], from = 'in/#') {
  const gateway = await startGateway({ broker: {}, flows: [{ from, to }] });
  const client = await connectMqtt(gateway.mqttPort);
  const publish = (topic: string, ...payloads: unknown[]) =>
    Promise.all(payloads.map((payload) => client.publishAsync(topic, String(payload), { qos: 1 })));
  const deadLetters = (count: number) =>
    waitFor(async () => {
      const { messages } = await gateway.adminJson('/dlq/messages');
      return messages.length >= count && messages;
    });
  return { gateway, publish, deadLetters };
}

const payloadsIn = (ndjson: string) =>
  ndjson
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).payload);

test("it posts the stream's event, in order, over one connection, and by TLS with a login", async () => {
  const { ca, serverCert, serverKey } = makeCertificates(scratchDir());
  const receiver = await startReceiver(undefined, { cert: readFileSync(serverCert), key: readFileSync(serverKey) });
  const webhook = { webhook: `${receiver.url}/hook`, username: 'pi', password: 'a:b@c%', tls: { ca_cert_file: ca } };
  const { gateway, publish } = await startSite([webhook, { stream: '/events/a' }]);
  const stream = await openStream(`${gateway.url}/events/a`);
  await publish('in/a', '{"v":\n1.10}', 'ON', ...Array(48).keys());
  const requests = await receiver.waitForRequests(50);
  await stream.waitForMessages(50);
  expect(requests.map(({ body }) => body)).toEqual(stream.named('message').map(({ text }) => text));
  expect(new Set(requests.map(({ clientPort }) => clientPort)).size).toBe(1);
  expect(new Set(requests.map(({ headers }) => headers['idempotency-key'])).size).toBe(50);
  expect(requests[0]).toMatchObject({
    method: 'POST',
    path: '/hook',
    headers: { 'content-type': 'application/json', authorization: `Basic ${btoa('pi:a:b@c%')}` },
  });
});

test('it waits as long as Retry-After says, repeats the key, and makes a 4xx a dead letter with no secret', async () => {
  const receiver = await startReceiver(({ body, path, headers }, response) => {
    if (receiver.requests.length === 1)
      return response.writeHead(429, { 'retry-after': '2' }).end(`slow down, ${path}`);
    return body === 'bad' && response.writeHead(400).end(`no good: ${path} ${headers['x-api-key']}`);
  });
  const to = { webhook: `${receiver.url}/${TOKEN}`, format: 'raw', headers: { 'X-Api-Key': 'header-s3cret' } };
  const { gateway, publish, deadLetters } = await startSite(to);
  await publish('in/a', 'one', 'bad', 'two');
  const requests = await receiver.waitForRequests(4);
  expect(requests.map(({ body }) => body)).toEqual(['one', 'one', 'bad', 'two']);
  expect(requests[1].at - requests[0].at).toBeGreaterThanOrEqual(2000);
  expect(requests[1].headers['idempotency-key']).toBe(requests[0].headers['idempotency-key']);
  const letters = await deadLetters(1);
  expect(letters).toMatchObject([{ error_code: 'HTTP_400', reason: expect.stringContaining('no good: /*** ***') }]);
  const shown = [letters, gateway.logs, await gateway.adminJson('/status'), await gateway.adminJson('/config')];
  expect(JSON.stringify(shown)).not.toMatch(/T0KEN|s3cret/);
});

test('a batch whose answer was lost goes again unchanged, and one bad message spoils no other', async () => {
  const taken = new Map<unknown, unknown[]>();
  const receiver = await startReceiver(({ body, headers }, response) => {
    if (body.includes('"bad"')) return response.writeHead(400).end();
    taken.set(headers['idempotency-key'], payloadsIn(body));
    return receiver.requests.length === 1 && response.destroy();
  });
  const batch = { size: 5, wait: '10s' };
  const { publish, deadLetters } = await startSite({ webhook: receiver.url, format: 'ndjson', gzip: true, batch });
  await publish('in/a', 1, 2, 3, 4, 5);
  await receiver.waitForRequests(2);
  await publish('in/a', 6, 7, 'bad', 8, 9);
  await waitFor(() => [...taken.values()].flat().includes(9));
  expect([...taken.values()].flat()).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9]);
  expect(receiver.requests[0].headers['content-encoding']).toBe('gzip');
  expect(await deadLetters(1)).toHaveLength(1);
});

test('what a silent server never answered is sent after a crash', async () => {
  let silent = true;
  const receiver = await startReceiver(() => silent);
  const { gateway, publish } = await startSite({ webhook: receiver.url, batch: 10, timeout: '300ms' });
  await publish('in/a', 1, 2, 3);
  await waitFor(async () => JSON.stringify(await gateway.adminJson('/status')).includes('no answer within 300 ms'));
  await gateway.kill();
  silent = false;
  receiver.requests.length = 0;
  await gateway.restart();
  const sent = () => receiver.requests.flatMap(({ body }) => JSON.parse(body).map(({ payload }) => payload));
  await waitFor(() => sent().includes(3));
  expect(sent().slice(-3)).toEqual([1, 2, 3]);
});

test("wildcards and fields fill the URL, headers and body, and a payload's text stays text", async () => {
  const receiver = await startReceiver();
  const to = {
    webhook: `${receiver.url}/{+1}/{$.name}?rest={#}`,
    method: 'put',
    headers: { Title: 'From {$.name}' },
    body: { text: '{$.name} in {+1}', value: '{$.value}', silent: false },
  };
  const { publish, deadLetters } = await startSite(to, 'in/+/#');
  const name = 'ü/?&"\r\nX-Evil: {subject}';
  await publish('in/hall/a/b', '{"name":".."}', JSON.stringify({ name, value: 2.5 }));
  const [{ method, path, headers, body }] = await receiver.waitForRequests(1);
  expect([method, path]).toEqual(['PUT', `/hall/${encodeURIComponent(name)}?rest=a%2Fb`]);
  expect(Buffer.from(String(headers.title), 'latin1').toString()).toBe('From ü/?&" X-Evil: {subject}');
  expect(JSON.parse(body)).toEqual({ text: `${name} in hall`, value: 2.5, silent: false });
  expect(await deadLetters(1)).toMatchObject([{ error_code: 'INVALID_TOPIC' }]);
});

test('a long wait is spent in the outbox, until there are enough messages', async () => {
  const receiver = await startReceiver();
  const { publish } = await startSite({ webhook: receiver.url, format: 'ndjson', batch: '1h' });
  const numbers = [...Array(1000).keys()];
  await publish('in/a', ...numbers.slice(0, 500));
  expect(receiver.requests).toEqual([]);
  await publish('in/a', ...numbers.slice(500));
  // Those that were not on disk yet wait for the next batch.
  const sent = () => receiver.requests.flatMap(({ body }) => payloadsIn(body));
  await waitFor(() => sent().length >= 500);
  expect(sent()).toEqual(numbers.slice(0, sent().length));
});
