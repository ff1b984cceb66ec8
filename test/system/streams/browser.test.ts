import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { get } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hubConfig, post } from '../../stream/hub.ts';
import { launchBrowser } from '../../support/browser.ts';
import { makeCertificates } from '../../support/certificates.ts';
import { shippedConfig, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { openStream } from '../../support/sse.ts';
import { waitFor } from '../../support/wait.ts';

const KEY = 'the-key-of-the-hub-stream';
const ANY_PAGE = '/api/v1/monitor/live';

let browser: Browser;
beforeAll(async () => {
  browser = await launchBrowser();
});
afterAll(() => browser.close());

async function visit(url: string) {
  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  cleanUp(() => page.close());
  await page.goto(url);
  return page;
}

/** Opens a native EventSource, and returns what it has seen so far, such as `open` or `message 1`. */
async function listen(page: Page, url: string) {
  const seen = await page.evaluateHandle((target) => {
    const source = new EventSource(target);
    const lines: string[] = [];
    source.onopen = () => lines.push('open');
    source.onerror = () => source.readyState === EventSource.CLOSED && lines.push('closed');
    for (const name of ['message', 'snapshot', 'gap', 'busy']) {
      source.addEventListener(name, ({ data }) => lines.push(`${name} ${JSON.parse(data).payload ?? ''}`.trim()));
    }
    return lines;
  }, url);
  const until = (line: string) => waitFor(async () => (await seen.jsonValue()).includes(line), `${line} on ${url}`);
  return { lines: () => seen.jsonValue(), until };
}

test('an EventSource opens a keyed stream, and resumes by itself through a lost connection and a restart', async () => {
  const keyed = (api_key: string) => hubConfig({ sender: { api_key } });
  const gateway = await startGateway(keyed(KEY));
  const page = await visit(gateway.url + ANY_PAGE);
  await (await listen(page, '/hub?token=not-the-key-of-the-stream')).until('closed');

  await post(gateway, 1);
  const source = await listen(page, `/hub?token=${KEY}&snapshot=1`);
  await source.until('snapshot 1');
  // Changing the key and changing it back ends the connection before the page has had any message.
  await gateway.reload(keyed('a-key-for-a-moment'));
  await gateway.reload(keyed(KEY));
  await post(gateway, 2);
  await post(gateway, 'a\n\nid: 7\r\nb');
  await source.until('message a\n\nid: 7\r\nb');
  await gateway.restart();
  await source.until('gap');
  expect(await source.lines()).toEqual([
    'open',
    'snapshot 1',
    'open',
    'message 2',
    'message a\n\nid: 7\r\nb',
    'open',
    'gap',
  ]);
});

test('an EventSource waits out a full stream', async () => {
  const gateway = await startGateway(hubConfig({ sender: { max_clients: 1 } }));
  const holder = await openStream(`${gateway.url}/hub`);
  const source = await listen(await visit(gateway.url + ANY_PAGE), '/hub?snapshot=1');
  await source.until('busy');
  await post(gateway, 1);
  holder.close();
  await source.until('snapshot 1');
});

test('a page from another origin reads and publishes only if cors_origins names it', async () => {
  const site = createServer((_, response) => response.end('a page')).listen(0, '127.0.0.1');
  await once(site, 'listening');
  cleanUp(() => site.close());
  const origin = (name: string) => `http://${name}.test:${(site.address() as AddressInfo).port}`;
  const gateway = await startGateway(hubConfig({ http: { cors_origins: [origin('panel')] } }));
  const [named, stranger] = [await visit(origin('panel')), await visit(origin('stranger'))];
  const hub = `${gateway.url}/hub`;

  const source = await listen(named, hub);
  await source.until('open');
  await (await listen(stranger, hub)).until('closed');
  await stranger.evaluate((url) => fetch(url, { method: 'POST', mode: 'no-cors', body: '1' }).then(() => {}), hub);
  await named.evaluate(
    (url) => fetch(url, { method: 'POST', headers: { 'Idempotency-Key': 'k' }, body: '2' }).then(() => {}),
    hub,
  );
  await source.until('message 2');
  expect(await source.lines()).toEqual(['open', 'message 2']);

  const rebound = await visit(`http://rebound.test:${gateway.port('http')}${ANY_PAGE}`);
  await (await listen(rebound, '/hub')).until('closed');
});

test('with TLS a browser speaks HTTP/2, and so is not held to six connections', async () => {
  const { ca, serverCert, serverKey } = makeCertificates(scratchDir());
  const gateway = await startGateway(hubConfig({ http: { tls_cert_file: serverCert, tls_key_file: serverKey } }));
  const url = `https://localhost:${gateway.port('http')}`;
  const page = await visit(url + ANY_PAGE);
  expect(await page.evaluate('performance.getEntriesByType("navigation")[0].nextHopProtocol')).toBe('h2');

  const sources = await Promise.all(Array.from({ length: 12 }, () => listen(page, '/hub')));
  for (const source of sources) await source.until('open');
  const large = 'x'.repeat(300_000);
  for (const body of [large, '1'])
    await page.evaluate((text) => fetch('/hub', { method: 'POST', body: text }).then(() => {}), body);
  for (const source of sources) {
    await source.until('message 1');
    expect(await source.lines()).toEqual(['open', `message ${large}`, 'message 1']);
  }

  const [plain] = await once(get(`${url}/hub?snapshot=1`, { ca: readFileSync(ca), agent: false }), 'response');
  expect([plain.statusCode, plain.httpVersion]).toEqual([200, '1.1']);
  expect(await gateway.stop()).toBe(0);
});

test('three tabs of three panels all work over HTTP/1.1, and a status page still loads', async () => {
  const gateway = await startGateway(shippedConfig());
  const kinds = ['humidity', 'other', 'temperature'];
  // Tabs of one context share the browser's six connections.
  const context = await browser.newContext();
  cleanUp(() => context.close());
  const openTab = async () => {
    const page = await context.newPage();
    expect((await page.goto(gateway.url + ANY_PAGE))?.ok()).toBe(true);
    return page;
  };
  const panels = `import('/client.js').then(({ connect }) => {
    const gateway = connect();
    const seen = [];
    for (const kind of ${JSON.stringify(kinds)}) gateway.subscribe({ stream: 'sse-' + kind }, ({ payload }) => seen.push(payload));
    return seen;
  })`;
  const tabs = [];
  while (tabs.length < 3) tabs.push(await (await openTab()).evaluateHandle(panels));
  const sensor = await connectMqtt(gateway.mqttPort);
  for (const kind of kinds) await sensor.publishAsync(`sensors/${kind}/shed`, kind, { qos: 1 });
  for (const tab of tabs) {
    await waitFor(async () => (await tab.jsonValue()).length === 3);
    expect((await tab.jsonValue()).sort()).toEqual(kinds);
  }
  await openTab();
});
