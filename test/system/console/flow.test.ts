import { expect, test } from 'vitest';
import { freePort } from '../../support/server-process.ts';
import { MARKUP, openConsole } from './console.ts';

test('Flow with 40 routes on a phone: the answer first, with its steps; broken parts first; search', async () => {
  const name = (index: number) => `northern-plant-building-seven-cold-storage-room-${index}-temperature-and-humidity`;
  const site = (map: string, webhook: string) => ({
    broker: {},
    flows: [
      ...Array.from({ length: 38 }, (_, index) => ({
        id: name(index),
        from: `rooms/${index}/#`,
        to: { stream: '/events/a' },
      })),
      { id: name(38), from: 'rooms/38/#', to: { webhook } },
      { id: 'posted', from: { post: '/in' }, to: { stream: '/events/posted' } },
      {
        id: 'convert',
        from: 'raw/#',
        steps: [{ where: { field: 'header.unit', operator: 'eq', value: 'F' } }, { map }],
        to: { topic: 'rooms/7/{#}' },
      },
    ],
  });
  const webhook = `http://127.0.0.1:${await freePort()}`;
  const viewport = { width: 390, height: 800 };
  const { gateway, page, publish } = await openConsole('flow', site('{ "c": $.f - 32, "n": $.n }', webhook), {
    viewport,
  });
  const topic = page.getByLabel('Topic', { exact: true });
  const routeNames = () => page.locator('.flow > ul').nth(1).locator('strong').allTextContents();
  await publish('rooms/38/a', '1');
  await page.getByText(/^The sender webhook.* is down: .*ECONNREFUSED/).waitFor();
  expect((await topic.boundingBox()).y).toBeLessThan(viewport.height);
  const starts = (await routeNames()).map((shown) => shown.slice(0, 20));
  expect([starts[0], new Set(starts).size]).toEqual([expect.stringContaining('38'), 41]);
  expect(starts.filter((start) => /room-\d/.test(start))).toHaveLength(39);

  await topic.fill('raw/#');
  await page.getByText('it contains a wildcard').waitFor();
  await topic.fill('raw/a');
  await page.getByLabel('Payload').fill(JSON.stringify({ f: 50, n: MARKUP }));
  await page.getByText('step 1 (where) passes nothing on').waitFor();
  await page.getByText('Headers and source').click();
  await page.getByLabel('Headers', { exact: true }).fill('unit: F');
  await page.getByText(`raw/a {"c":18,"n":"${MARKUP}"}`).waitFor();
  const answers = () => page.locator('.answer .notice').allInnerTexts();
  expect(await answers()).toEqual(['Goes to topic rooms/7/a', 'Goes to stream /events/a']);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(viewport.width);

  await gateway.reload(site('$.f + 1', webhook));
  await page.getByText('raw/a 51').waitFor();
  await page.getByLabel('Comes by').selectOption('post:/in');
  await page.getByText('Goes to stream /events/posted').waitFor();

  await page.getByLabel('Search routes').fill('ROOM-12 cold');
  expect(await routeNames()).toEqual([name(12)]);
  await page.getByLabel('Search routes').fill('nowhere');
  await page.getByText('Nothing matches').waitFor();
});
