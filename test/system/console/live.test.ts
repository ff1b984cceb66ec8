import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { shippedConfig, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { cleanUp } from '../../support/scratch.ts';
import { TcpProxy } from '../../support/tcp-proxy.ts';
import { waitFor } from '../../support/wait.ts';
import { button, chartStretches, confirm, logIn, MARKUP, newPage, openConsole } from './console.ts';

test('logging in by code shows the key once, scripts cannot read the cookie, and logging out ends it', async () => {
  const gateway = await startGateway(shippedConfig());
  writeFileSync(join(gateway.stateDir, 'login-code'), 'K7QM-2XWD-9FHT\n');
  const page = await newPage();
  await page.goto(gateway.url);
  await logIn(page, 'a-wrong-key');
  await page.getByText('neither the admin key').waitFor();
  await page.goto(`${gateway.url}/#/login/K7QM-2XWD-9FHT`);
  await page.getByRole('dialog').getByText(gateway.adminKey).waitFor();
  await confirm(page, 'Close');
  await page.getByText('No messages yet').waitFor();
  expect([await page.evaluate('document.cookie'), page.url()]).toEqual(['', `${gateway.url}/#/live`]);
  await page.reload();
  await button(page, 'Log out').click();
  await logIn(page, gateway.adminKey);
  await page.getByText('No messages yet').waitFor();
});

test('the tree shows every topic as text, and can be searched and walked by keyboard', async () => {
  const { page, publish } = await openConsole('live');
  const row = (subject: string) => page.getByTitle(subject, { exact: true });
  await publish('sensors/counter', '{"count":9007199254740993}');
  await publish(`unrouted/${MARKUP}`, MARKUP);
  await publish('unrouted/binary', Buffer.from([0xff, 0]));
  await publish('gone', '1', true);
  await row('gone').click();
  await publish('gone', '', true);
  await page.getByText('Nothing on this topic yet').waitFor();
  await row('gone').waitFor({ state: 'detached' });
  for (const _ of ['as they arrived', 'as the gateway kept them']) {
    await row('sensors/counter').getByText('count 9,007,199,254,740,993').waitFor();
    await row('unrouted/binary').getByText('2 B of data').waitFor();
    expect(await row(`unrouted/${MARKUP}`).locator('.value').textContent()).toBe(MARKUP);
    await page.reload();
  }

  await row('sensors').waitFor();
  await page.keyboard.press('/');
  await page.keyboard.type('+/binary');
  await row('sensors').waitFor({ state: 'detached' });
  for (const key of ['Tab', 'ArrowDown', 'ArrowRight', 'Enter']) await page.keyboard.press(key);
  await page.getByRole('heading', { name: /^unrouted\/ ?binary$/ }).waitFor();
});

test('of 5,000 topics, only the rows in view are in the page, and the last can be reached', async () => {
  const { gateway, page } = await openConsole('live');
  await gateway.cli(['simulate', '--sensors=5000', '--count=5000', '--rate=20000']);
  await page.getByText('5,000 topics, routed or not').waitFor();
  await page.getByLabel('Search topics').fill('sensors/temperature');
  await page.getByTitle('sensors/temperature/cellar').waitFor();
  expect(await page.getByRole('treeitem').count()).toBeLessThan(50);
  await page.getByRole('tree').press('End');
  await page.getByTitle('sensors/temperature/yard').waitFor();
});

test('a page keeps only the newest 16 MiB of large payloads', async () => {
  const { page, publish } = await openConsole('live/camera%2F0');
  for (let n = 0; n < 17; n++) {
    await publish(`camera/${n}`, 'x'.repeat(1_000_000));
    await page.getByText(new RegExp(`^${n + 1} topics?, routed`)).waitFor();
  }
  await page.getByTitle('camera/0').getByText('KiB of data').waitFor();
  await page.getByTitle('camera/1', { exact: true }).getByText('xxx').waitFor();
});

test('a chart starts with history, a silent sensor turns stale, and its silence is drawn as a gap', async () => {
  const { page, publish } = await openConsole('flow', { ...shippedConfig(), history: {} });
  const report = async (times: number) => {
    for (let n = 0; n < times; n++) {
      await publish('shed/probe', JSON.stringify({ battery: 90, celsius: 18 + n }));
      await page.waitForTimeout(400);
    }
  };
  await report(4);
  await page.getByRole('link', { name: 'Live' }).click();
  await page.getByTitle('shed/probe').click();
  await page.getByRole('button', { name: 'celsius' }).click();
  await page.getByRole('img', { name: 'Chart of celsius' }).waitFor();
  await page.getByText('Stale', { exact: true }).waitFor();
  await page.locator('.reading.stale').getByText('21').waitFor();

  const sensor = setInterval(() => publish('shed/probe', '{"battery":90,"celsius":19}').catch(() => {}), 400);
  cleanUp(() => clearInterval(sensor));
  await chartStretches(page, 2);
  await page.reload();
  await chartStretches(page, 2);
});

test('a pinned value reaches a wall tablet, which follows edits, shows a lost link and stops when revoked', async () => {
  const { gateway, page, publish } = await openConsole('live/sensors%2Ftemperature%2Fa');
  await publish('sensors/temperature/a', '{"value":21.5,"unit":"°C"}');
  await button(page, 'Pin').click();
  await page.getByLabel('Label').fill(MARKUP);
  await page.getByLabel('Stale after').selectOption('1 hour');
  await confirm(page, 'Pin');
  await page.getByRole('link', { name: 'Boards' }).click();
  await button(page, 'Wall display').click();
  const address = new URL((await page.locator('.snippet pre').textContent()) as string);
  await confirm(page, 'Close');

  const proxy = await TcpProxy.start(gateway.port('http'));
  cleanUp(() => proxy.close());
  address.port = String(proxy.port);
  const tablet = await newPage();
  await tablet.goto(address.href);
  const shows = (text: string, stale = false) =>
    tablet.locator(stale ? '.reading.stale' : '.reading:not(.stale)', { hasText: text }).waitFor();
  await shows('21.5 °C');
  await publish('sensors/temperature/a', '{"value":22}');
  await shows('22 °C');

  proxy.freeze();
  await publish('sensors/temperature/a', '{"value":23}');
  await shows('22', true);
  await tablet.getByText('connection to the gateway is lost').waitFor();
  proxy.restore();
  await shows('23');

  await button(page, 'Edit').click();
  await button(page, 'Edit tile').click();
  await page.getByLabel('Unit').fill('degrees');
  await confirm(page, 'Save');
  await shows('23 degrees');
  await button(page, 'Done').click();
  await button(page, 'Wall display').click();
  await button(page, 'Revoke and make a new link').click();
  await tablet.getByText('This link no longer works').waitFor();
});

test('a retained value shows in every page with its age, and as old once a tablet has come through a power cut', async () => {
  const { gateway, page, publish } = await openConsole('flow', { ...shippedConfig(), history: undefined });
  await publish('frost', '19.5', true);
  const tiles = [{ subject: 'frost', field: '$', kind: 'value' }];
  const { id, key } = await gateway.adminJson('/boards', { json: { name: 'Orchard', tiles } });
  const tablet = await newPage();
  await tablet.addInitScript(
    "Object.defineProperty(window, 'localStorage', { get() { throw new Error('blocked'); } })",
  );
  await tablet.goto(`${gateway.url}/#/wall/${id}/${key}`);
  await page.getByRole('link', { name: 'Boards' }).click();
  for (const screen of [page, tablet]) await screen.locator('.tile', { hasText: /\d s ago\s*19\.5/ }).waitFor();

  await gateway.kill();
  await tablet.getByText('Offline').waitFor();
  await gateway.restart();
  await tablet.getByText('Connected').waitFor();
  await tablet.locator('.reading.stale', { hasText: '19.5' }).waitFor();
  await (await connectMqtt(gateway.mqttPort)).publishAsync('frost', '-2');
  await tablet.locator('.reading:not(.stale)', { hasText: '-2' }).waitFor();
});

test('a tab that stays hidden gives up its connection, and catches up when it is shown', async () => {
  const { gateway, page, publish } = await openConsole('live');
  const setHidden = (hidden: boolean) =>
    page.evaluate(`Object.defineProperty(document, 'hidden', { value: ${hidden}, configurable: true });
      document.dispatchEvent(new Event('visibilitychange'))`);
  await page.clock.install();
  await setHidden(true);
  await page.clock.fastForward(5000);
  await waitFor(async () =>
    /stream_readers\{stream="\$console"\} 0/.test(await (await gateway.admin('/metrics')).text()),
  );
  await publish('meanwhile', '1');
  await setHidden(false);
  await page.getByTitle('meanwhile').waitFor();
});

test('tiles can be moved and removed, and a board renamed and deleted', async () => {
  const { gateway, page } = await openConsole('boards');
  await page.getByText('No boards yet').waitFor();
  const tiles = ['a', 'b', 'c'].map((subject) => ({ subject, field: '$', kind: 'value' }));
  await gateway.adminJson('/boards', { json: { name: 'Shed', tiles } });
  await page.reload();
  const shows = (order: string) =>
    waitFor(async () => (await page.locator('.tile h2').allTextContents()).join('') === order, order);
  await button(page, 'Edit').click();
  await button(page, 'Move later').first().click();
  await shows('bac');
  await button(page, 'Remove tile').last().click();
  await shows('ba');
  await button(page, 'Rename').click();
  await page.getByLabel('Board name').fill('Barn');
  await confirm(page, 'Save');
  await page.getByRole('heading', { name: 'Barn' }).waitFor();
  await button(page, 'Delete board').click();
  await confirm(page, 'Delete');
  await page.getByText('No boards yet').waitFor();
});

test('the copied snippet has the key of its stream, and works in a page on another origin', async () => {
  let html = '';
  const site = createServer((_, response) => response.writeHead(200, { 'content-type': 'text/html' }).end(html));
  await new Promise<void>((resolve) => site.listen(0, '127.0.0.1', resolve));
  cleanUp(() => site.close().closeAllConnections());
  const origin = `http://panel.test:${(site.address() as AddressInfo).port}`;
  const config = { ...shippedConfig(), http: { cors_origins: [origin] } };
  config.senders[1].options.api_key = 'a-key-with-"</script>&';
  const { page, publish } = await openConsole('live', config, { permissions: ['clipboard-read'] });
  await publish('sensors/humidity/a', '48');
  await button(page, 'Use in your page').click();
  await page.getByLabel('Stream', { exact: true }).selectOption('sse-humidity');
  await page.getByText("holds the stream's key").waitFor();
  await button(page, 'Copy').click();
  html = await page.evaluate('navigator.clipboard.readText()');

  const own = await newPage();
  await own.goto(origin);
  await own.getByText('sensors/humidity/a 48').waitFor();
  await publish('sensors/humidity/a', '49');
  await own.getByText('sensors/humidity/a 49').waitFor();
});

test('on a phone in the dark, every page fits, on one stream and with nothing from elsewhere', async () => {
  const phone = { viewport: { width: 360, height: 720 }, colorScheme: 'dark' };
  const { gateway, page, publish } = await openConsole('live', shippedConfig(), phone);
  const requests: string[] = [];
  page.on('request', (request) => requests.push(request.url()));
  await page.reload();
  await publish(`long/${'x'.repeat(300)}`, 'y'.repeat(300));
  await page.getByRole('treeitem').last().getByText('yyy').waitFor();
  for (const name of [
    'Live',
    'Boards',
    'History',
    'Alerts',
    'Flow',
    'Devices',
    'Dead letters',
    'Queues',
    'Config',
    'System',
  ]) {
    await page.getByRole('navigation').getByRole('link', { name }).click();
    await page
      .locator('.page', { has: page.getByRole('heading', { name, level: 1 }) })
      .locator('.card')
      .first()
      .waitFor();
    expect(await page.locator('main').evaluate((main) => main.scrollWidth), name).toBeLessThanOrEqual(360);
  }
  expect(requests.filter((url) => !url.startsWith(gateway.url))).toEqual([]);
  expect(requests.filter((url) => url.includes('/events'))).toHaveLength(1);

  const theme = () => page.locator('html').getAttribute('data-theme');
  expect(await theme()).toBe('dark');
  await button(page, 'Switch between light and dark').click();
  await page.reload();
  expect(await theme()).toBe('light');
});
