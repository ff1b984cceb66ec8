import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { DAY, HOUR, importInto, sensor } from '../../history/support.ts';
import { waitFor } from '../../support/wait.ts';
import { button, chartStretches, MARKUP, newPage, openConsole } from './console.ts';

const CONFIG = { broker: {}, history: {} };

test('a week shows its one dip and its silence, with a second series and a state, and can be dragged and saved', async () => {
  const { gateway, page } = await openConsole('flow', CONFIG);
  const start = Date.now() - 4 * DAY;
  const readings = sensor(4 * 8640 - 6, start).filter(([time]) => time < start + DAY || time > start + DAY + 5 * HOUR);
  readings[20_000][1] = -2.5;
  await importInto(gateway, 'shed', readings, '$.celsius');
  await importInto(
    gateway,
    'shed',
    sensor(3000, start, 1).map(([time, value], n) => [time + n * 100_000, 1000 + value]),
    '$.hPa',
  );
  await importInto(gateway, 'door', [
    [start, 'closed'],
    [start + DAY, MARKUP],
    [start + DAY + 900, 'closed'],
    [start + 3 * DAY, 'open'],
  ]);
  await page.getByRole('link', { name: 'History' }).click();
  await page.getByLabel('Find a series').fill('celsius');
  await page.getByRole('checkbox', { name: 'shed celsius' }).click();
  await button(page, 'Week').click();
  await page.getByText('Lowest -2.5').waitFor();
  await chartStretches(page, 2);

  await page.getByLabel('Find a series').fill('');
  for (const name of ['shed hPa', 'door']) await page.getByRole('checkbox', { name }).click();
  await page.locator('.chart-key').getByText(MARKUP).waitFor();
  const { x, y, width } = await page.locator('.u-over').boundingBox();
  await page.mouse.move(x + width * 0.9, y + 40);
  await page.mouse.down();
  await page.mouse.move(x + width * 0.95, y + 40, { steps: 3 });
  await page.mouse.up();
  await page.getByText('Lowest -2.5').waitFor({ state: 'detached' });
  const download = page.waitForEvent('download');
  await page.getByRole('link', { name: 'CSV' }).first().click();
  const rows = readFileSync(await (await download).path(), 'utf8').split('\n');
  expect([rows[0], rows.length > 1000 && rows.length < 3000]).toEqual(['time,subject,field,value', true]);
});

test('a tile follows its own field through other messages, a reload and a restart, and Live finds it by name', async () => {
  const { gateway, page, publish } = await openConsole('live', CONFIG);
  const tiles = [{ subject: 'stat/lamp/RESULT', field: '$.POWER', kind: 'chart' }];
  const { id, key } = await gateway.adminJson('/boards', { json: { name: 'Hall', tiles } });
  const tablet = await newPage();
  await tablet.goto(`${gateway.url}/#/wall/${id}/${key}`);
  const shows = (text: string) => tablet.locator('.reading:not(.stale)').getByText(text, { exact: true }).waitFor();
  await publish('stat/lamp/RESULT', '{"POWER":"ON"}');
  await shows('ON');
  await Promise.all(
    ['{"Timer1":1}', '{"POWER":"OFF"}', '{"Dimmer":0}'].map((text) => publish('stat/lamp/RESULT', text)),
  );
  await shows('OFF');

  for (const [subject, text] of [
    ['air', '{"t":nan,"hum":76}'],
    ['version', '1.10'],
    ['modbus', '\x01\x03\x00\x10'],
  ])
    await publish(subject, text);
  const listed = async () => (await page.locator('.tree .value').allTextContents()).join('|');
  await waitFor(async () => (await listed()) === 'hum 76 · t nan|4 B of data: 01 03 00 10|Dimmer 0|1.10');
  await page.getByTitle('air').click();
  await page.getByText('Highest 76').waitFor();
  await page.getByLabel('Search topics').fill('power');
  await waitFor(async () => (await listed()) === 'Dimmer 0');

  await tablet.reload();
  await shows('OFF');
  await gateway.restart();
  await tablet.reload();
  await shows('OFF');
});
