import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { connectMqtt } from '../../support/mqtt.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { fromMqtt, mosquitto } from '../../support/uplink.ts';
import { button, confirm, download, newPage, openConsole } from './console.ts';

test('"Use in your page" makes a stream for the topic, and a page that works from a file and from a server', async () => {
  const flows = [{ from: 'open/#', to: { stream: '/events/open' } }];
  const config = { broker: {}, http: { stream_listen: '127.0.0.1:0' }, flows };
  const { gateway, page, publish } = await openConsole('live/shed%2Fprobe', config);
  await publish('shed/probe', '20');
  await button(page, 'Use in your page').click();
  await page.getByText('No stream carries shed/probe').waitFor();
  await button(page, 'Make a stream').click();
  await confirm(page, 'Apply');
  const html = String(await download(page, 'Save the page'));
  const streamsUrl = `http://127.0.0.1:${gateway.port('streams')}`;
  expect(html).toContain(`${streamsUrl}/client.js`);
  await publish('shed/probe', '21');

  const file = join(scratchDir(), 'page.html');
  writeFileSync(file, html);
  const own = await newPage();
  await own.goto(pathToFileURL(file).href);
  await own.getByText('shed/probe 21').waitFor();

  // A file has no origin, so only the stream's own key lets it in.
  const fromFile = async (path: string, more = {}) =>
    (await fetch(gateway.url + path, { headers: { origin: 'null', ...more } })).status;
  expect(await fromFile('/events/open?token=any')).toBe(403);
  expect(await fromFile('/events/shed-probe?token=wrong')).toBe(401);
  expect(await fromFile(`/events/shed-probe?token=${gateway.adminKey}`)).toBe(401);
  expect(await fromFile('/events?stream=$console', { 'x-api-key': gateway.adminKey })).toBe(403);
  expect(await fromFile('/api/v1/admin/status', { 'x-api-key': gateway.adminKey })).toBe(403);

  const site = createServer((_, response) => response.writeHead(200, { 'content-type': 'text/html' }).end(html));
  await new Promise<void>((resolve) => site.listen(0, '127.0.0.1', resolve));
  cleanUp(() => site.close().closeAllConnections());
  const origin = `http://panel.test:${(site.address() as AddressInfo).port}`;
  // The browser complains of the refusal, which `newPage` would take for a fault.
  const served = await own.context().newPage();
  await served.goto(origin);
  await served.getByText(`http.cors_origins lacks ${origin}`).waitFor();
  await page.getByLabel('If a web server will serve it').fill(`${origin}/panel.html`);
  await button(page, 'Allow that address').click();
  await confirm(page, 'Apply');
  await served.reload();
  await served.getByText('shed/probe 21').waitFor();
});

test('a topic from an outside broker or a POST gets a stream from there, though a stream here has the same filter', async () => {
  const { port } = await mosquitto();
  const sensor = await connectMqtt(port);
  await sensor.publishAsync('barn/probe', '1', { qos: 1, retain: true });
  const { gateway, page } = await openConsole('live', {
    broker: {},
    ...fromMqtt(port, {}, ['yard/#']),
    remotes: { old: { url: `mqtt://127.0.0.1:${port}` } },
    flows: [
      { from: 'barn/#', to: { stream: '/events/here' } },
      { from: { remote: 'old', topic: 'barn/#' }, to: { queue: 'kept' } },
      { from: { receiver: 'in' }, to: { queue: 'kept' } },
      { from: { post: '/in' }, to: { queue: 'kept' } },
    ],
  });
  await gateway.waitUntilSubscribed();
  await sensor.publishAsync('yard/probe', '1', { qos: 1 });
  await page.getByTitle('barn/probe').getByText('age unknown').waitFor();

  const own = await newPage();
  async function makeStreamAndOpenPage() {
    await button(page, 'Make a stream').click();
    await confirm(page, 'Apply');
    const file = join(scratchDir(), 'page.html');
    writeFileSync(file, await download(page, 'Save the page'));
    await own.goto(pathToFileURL(file).href);
    await own.getByText('Live', { exact: true }).waitFor();
  }
  for (const topic of ['barn/probe', 'yard/probe']) {
    await page.getByTitle(topic).click();
    await page.getByRole('region', { name: 'Topic', exact: true }).getByText(topic).waitFor();
    await button(page, 'Use in your page').click();
    await page.getByText(`No stream carries ${topic}`).waitFor();
    await makeStreamAndOpenPage();
    await gateway.waitUntilSubscribed();
    await sensor.publishAsync(topic, '2', { qos: 1 });
    await own.getByText(`${topic} 2`).waitFor();

    await page.getByLabel('It comes from').selectOption("This box's broker");
    await page.getByText(topic === 'barn/probe' ? 'This stream has no key' : 'No stream carries').waitFor();
    await confirm(page, 'Close');
  }

  async function post(payload: number) {
    const response = await fetch(`${gateway.url}/in`, {
      method: 'POST',
      body: JSON.stringify({ subject: 'gate', payload }),
    });
    expect(response.ok, await response.text()).toBe(true);
  }
  await post(1);
  await page.getByTitle('gate', { exact: true }).click();
  await page.getByRole('heading', { name: 'gate', exact: true }).waitFor();
  await button(page, 'Use in your page').click();
  await page.getByLabel('It comes from').selectOption('post:/in');
  await makeStreamAndOpenPage();
  await post(2);
  await own.getByText('gate 2').waitFor();
});
