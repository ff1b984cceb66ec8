import { expect, test } from 'vitest';
import { shippedConfig } from '../../support/gateway.ts';
import { waitFor } from '../../support/wait.ts';
import { button, confirm, openConsole } from './console.ts';

test('the keyboard keeps its place, and no other board or alert takes the place of the one that was seen', async () => {
  const config = (above: number) => ({ ...shippedConfig(), alerts: [{ id: 'warm', topic: 'cold', above }] });
  const { gateway, page } = await openConsole('alerts', config(8));
  await button(page, 'Remove').click();
  await gateway.reload(config(9));
  await page.getByRole('dialog').getByRole('button', { name: 'Remove' }).click();
  await page.getByText('This alert has been changed meanwhile').waitFor();

  const tiles = [...'abc'].map((subject) => ({ subject, field: '$', kind: 'value' }));
  const { id } = await gateway.adminJson('/boards', { json: { name: 'Attic', tiles } });
  await gateway.adminJson('/boards', { json: { name: 'Barn', tiles: [] } });
  await page.evaluate(`location.hash = '/boards'`);
  await button(page, 'Edit').press('Enter');
  await button(page, 'Move later').first().focus();
  for (const order of ['bac', 'bca']) {
    await page.keyboard.press('Enter');
    await waitFor(async () => (await page.locator('.tile h2').allTextContents()).join('') === order, order);
    if (order === 'bac') await waitFor(() => page.locator('[title="Move later"]:focus').isEnabled());
  }
  await button(page, 'Rename').click();
  await page.getByLabel('Board name').fill('Yard');
  await confirm(page, 'Save');
  await page.getByRole('heading', { name: 'Yard' }).waitFor();
  await gateway.adminJson(`/boards/${id}`, { method: 'DELETE' });
  await page.getByText('This board has been deleted').waitFor();

  for (const name of ['fan', 'pump']) await gateway.adminJson('/broker/users', { json: { name } });
  await page.getByRole('link', { name: 'Devices' }).click();
  await button(page, 'Revoke').first().press('Enter');
  await confirm(page, 'Revoke');
  // A dialog is hidden a frame before it hands the focus on.
  await page.locator('dialog').waitFor({ state: 'detached' });
  await page.keyboard.press('Tab');
  expect(await page.locator('tr:has(:focus)').textContent()).toContain('pump');
});

test('what has not come yet is not shown as nothing, and what comes late or in a dialog is still told', async () => {
  const { gateway, page, publish } = await openConsole('live/shed', { ...shippedConfig(), history: {} });
  const heldBack = async (pattern: string) => {
    let release = () => {};
    const released = new Promise<void>((resolve) => {
      release = resolve;
    });
    await page.route(pattern, (route) => released.then(() => route.continue()).catch(() => {}));
    return release;
  };
  await publish('shed', '18');
  await page.getByText('Highest 18').waitFor();
  const readings = await heldBack('**/readings?*');
  await button(page, 'Week').click();
  await page.locator('.chart-key').getByText('Loading…').waitFor();
  readings();
  await page.getByText('Highest 18').waitFor();

  // The form outlasts its topic.
  await button(page, 'Pin').click();
  await publish('shed', '', true);
  await page.getByText('No messages yet').waitFor();
  await confirm(page, 'Pin');

  await page.getByRole('link', { name: 'Devices' }).click();
  await button(page, 'Import from Mosquitto').click();
  await page
    .locator('input[type=file]')
    .first()
    .setInputFiles({ name: 'x', mimeType: '', buffer: Buffer.of(0xff) });
  await page.getByRole('dialog').getByText('is not UTF-8 text').waitFor();
  await confirm(page, 'Cancel');

  await button(page, 'Add a login').click();
  const users = await heldBack('**/broker/users');
  await page.keyboard.type('pump\n');
  await page.getByText('Waiting…').waitFor();
  await page.keyboard.press('Escape');
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  users();
  await page.getByText('The password of pump came after its dialog was closed').waitFor();

  // A read that hangs is given up when its page is left, so that the browser's six connections stay free.
  await heldBack('**/admin/queues');
  await Promise.all([page.waitForRequest('**/admin/queues'), page.getByRole('link', { name: 'Queues' }).click()]);
  await Promise.all([
    page.waitForEvent('requestfailed', { predicate: (request) => request.url().endsWith('/queues'), timeout: 14_000 }),
    page.getByRole('link', { name: 'Flow' }).click(),
  ]);

  await button(page, 'Log out').click();
  await page.getByLabel('Admin key').fill('half typed');
  await gateway.kill();
  for (const _ of [1, 2]) await page.waitForEvent('requestfailed', (request) => request.url().endsWith('/status'));
  expect(await page.getByLabel('Admin key').inputValue()).toBe('half typed');
});
