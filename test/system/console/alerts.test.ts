import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { shippedConfig } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { waitFor } from '../../support/wait.ts';
import { startReceiver } from '../../webhook/receiver.ts';
import { button, confirm, MARKUP, newPage, openConsole } from './console.ts';

test('an alert is made from a chart, tested, shown on a wall as it fires, acknowledged and removed', async () => {
  const phone = await startReceiver();
  const { gateway, page, publish } = await openConsole('live/cold');
  await gateway.reload(`# the owner's note\n${readFileSync(gateway.configFile, 'utf8')}`);
  await publish('cold', '{"celsius":4}');
  await button(page, 'Alert').click();
  await page.getByLabel('Limit').fill('8,5');
  await page.getByLabel('Clears at').fill('9');
  await page.getByLabel('For', { exact: true }).selectOption('Any time at all');
  await page.getByLabel('Message').fill(`${MARKUP} at {value}`);
  await page.getByLabel('Tell').selectOption('ntfy');
  await page.getByLabel('URL').fill(`${phone.url}/cold`);
  await button(page, 'Add alert').click();
  await page.getByText('must be 8.5 or less').waitFor();
  await page.getByLabel('Clears at').fill('7');
  await confirm(page, 'Add alert');
  expect(readFileSync(gateway.configFile, 'utf8')).toMatch(/^# the owner's note.*above: 8.5/s);

  await page.getByRole('link', { name: 'Alerts' }).click();
  await button(page, 'Send a test').click();
  await page.getByText('The test was taken').waitFor();
  const tiles = ['$.celsius', '$.battery'].map((field) => ({ subject: 'cold', field, kind: 'value' }));
  const { id, key } = await gateway.adminJson('/boards', { json: { name: 'Kitchen', tiles } });
  const wall = await newPage();
  await wall.goto(`${gateway.url}/#/wall/${id}/${key}`);
  await wall.locator('.tile').first().waitFor();
  await publish('cold', '{"celsius":9.5,"battery":80}');
  await wall.locator('.tile.alarmed').getByText(`${MARKUP} at 9.5`).waitFor();
  expect((await phone.waitForRequests(2))[1]?.body).toBe(`${MARKUP} at 9.5`);
  await button(page, 'Acknowledge').click();
  await page.getByRole('region', { name: 'Log' }).getByText('Acknowledged').waitFor();

  await button(page, 'Remove').click();
  await confirm(page, 'Remove');
  await page.getByText('No alerts yet').waitFor();
  await wall.locator('.tile.alarmed').waitFor({ state: 'detached' });
});

test('a control shows what its device reports, and a wall stays connected through edits', async () => {
  const config = { ...shippedConfig(), http: { stream_listen: '127.0.0.1:0' } };
  const { gateway, page, publish } = await openConsole('live/stat%2Ffan%2FPOWER', config);
  const device = await connectMqtt(gateway.mqttPort);
  await device.subscribeAsync('cmnd/#');
  await publish('stat/fan/POWER', 'OFF');
  await button(page, 'Pin').click();
  await page.getByLabel('Show', { exact: true }).selectOption('A switch');
  await confirm(page, 'Pin');
  const [{ id, key }] = (await gateway.adminJson('/boards')).boards;
  const wall = await newPage();
  await wall.goto(`http://127.0.0.1:${gateway.port('streams')}/#/wall/${id}/${key}`);
  await wall.locator('.reading', { hasText: 'OFF' }).waitFor();
  expect(await button(wall, 'On').count()).toBe(0);
  let connections = 0;
  wall.on('request', (request) => request.url().includes('/events') && connections++);

  await page.getByRole('link', { name: 'Boards' }).click();
  await button(page, 'Wall display').click();
  await button(page, 'May use the controls').click();
  await button(wall, 'On').dblclick();
  await wall.getByText('No answer').waitFor();
  expect(await wall.locator('.reading').textContent()).toContain('OFF');
  await publish('stat/fan/POWER', 'ON');
  await wall.getByText('Confirmed').waitFor();
  expect([device.payloads(), device.received[0]?.topic, connections]).toEqual([['ON'], 'cmnd/fan/POWER', 0]);
  await page.getByText('wall link at 127.0.0.1').waitFor();

  await wall.route('**/ticket*', () => {});
  await button(wall, 'Off').click();
  await wall.getByText('Not sent').waitFor();
});

test('an edit changes the tile that was seen, whatever another tab or a second click does', async () => {
  const { gateway, page } = await openConsole('flow');
  const tiles = [...'abcde'].map((subject) => ({ subject, field: '$', kind: 'value' }));
  const { id } = await gateway.adminJson('/boards', { json: { name: 'Shed', tiles } });
  const stored = async () => (await gateway.adminJson('/boards')).boards[0].tiles;
  const shown = async () => (await page.locator('article h2').allTextContents()).join('');
  async function holds(order: string) {
    await waitFor(async () => (await stored()).map(({ label, subject }) => label || subject).join('') === order, order);
    // Until the page has caught up, tiles can move between a press and its release, which loses the click.
    await waitFor(async () => (await shown()) === order, `the page to show ${order}`);
  }
  const inOtherTab = async (change) =>
    gateway.adminJson(`/boards/${id}`, { method: 'PUT', json: { name: 'Shed', tiles: change(await stored()) } });
  const on = (tile: string, name: string) =>
    page.getByRole('article', { name: tile, exact: true }).getByRole('button', { name });
  await page.getByRole('link', { name: 'Boards' }).click();
  await button(page, 'Edit').click();
  await page.evaluate(
    `for (const tile of 'bc') document.querySelector('[aria-label=' + tile + '] [title="Remove tile"]').click()`,
  );
  await holds('ade');
  await on('a', 'Remove tile').dblclick({ delay: 100 });
  await holds('de');

  await on('d', 'Edit tile').click();
  await inOtherTab((all) => all.reverse());
  await page.getByLabel('Label').fill('D');
  await confirm(page, 'Save');
  await holds('eD');
  await on('e', 'Edit tile').click();
  await inOtherTab(([first, second]) => [{ ...first, label: 'E' }, second]);
  await button(page, 'Save').click();
  await page.getByText('has been changed meanwhile').waitFor();
  await holds('ED');
});
