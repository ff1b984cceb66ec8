import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { type Loose, shippedConfig } from '../../support/gateway.ts';
import { freePort } from '../../support/server-process.ts';
import { waitFor } from '../../support/wait.ts';
import { button, confirm, logIn, openConsole } from './console.ts';

test('Config neither loses an edit nor applies what it has not shown', async () => {
  const config = { ...shippedConfig(), http: { listen: `127.0.0.1:${await freePort()}` } } as Loose;
  config.senders[0].options.api_key = 'the-key-that-has-leaked';
  const { gateway, page } = await openConsole('config', config);
  const onDisk = () => readFileSync(gateway.configFile, 'utf8');
  const editor = page.getByLabel('bridge.yaml');
  const dialog = page.getByRole('dialog');
  const text = await editor.inputValue();
  const renamed = text.replace('id: edgebridge', 'id: barn');

  await editor.fill(text.replace(/__\n/, '_\n'));
  await page.getByRole('button', { name: /Line \d+ this placeholder has been partly changed/ }).waitFor();
  await editor.fill(renamed);
  await button(page, 'Discard').dblclick();
  await button(page, 'Undo').click();
  await waitFor(async () => (await editor.inputValue()) === renamed);

  // Someone else replaces a key while the dialog is open.
  await button(page, 'Review and apply').click();
  await dialog.locator('.added').waitFor();
  await gateway.reload(onDisk().replace('the-key-that-has-leaked', 'the-key-that-replaces-it'));
  await button(page, 'Apply').click();
  await dialog.getByText('has changed meanwhile').waitFor();
  await confirm(page, 'Cancel');
  await button(page, 'See what changed').click();
  await confirm(page, 'Bring into my edit');
  await button(page, 'Review and apply').click();
  await confirm(page, 'Apply');
  expect(onDisk()).toMatch(/id: barn.*the-key-that-replaces-it/s);

  await page.locator('.brand').getByText('barn').waitFor();
  await waitFor(async () => (await editor.inputValue()).includes('id: barn'));
  await button(page, 'Roll back').click();
  await dialog.getByText('id: barn').waitFor();
  await gateway.reload(onDisk().replace('id: barn', 'id: byre'));
  await button(page, 'Roll back').last().click();
  await dialog.getByText('has changed meanwhile').waitFor();
  await confirm(page, 'Cancel');

  gateway.writeConfig(`${onDisk()}# by hand\nqueues: [\n`);
  await button(page, 'Open that edit').click();
  await waitFor(async () => (await editor.inputValue()).includes('# by hand'));
  await editor.fill((await editor.inputValue()).replace('queues: [\n', ''));
  await button(page, 'Review and apply').click();
  await dialog.getByText('This overwrites an edit').waitFor();
  await confirm(page, 'Apply');
  expect(onDisk()).toMatch(/id: byre.*the-key-that-replaces-it.*# by hand\n$/s);

  // A page opened while the gateway is away loads by itself, and an edit from before still applies.
  await page.getByText('has an edit that is not running').waitFor({ state: 'hidden' });
  const edit = (await editor.inputValue()).replace(/(?<=admin_api_key: ).*/, 'another-key-for-the-tests');
  await editor.fill(edit);
  await page.getByRole('navigation').getByRole('link', { name: 'System' }).click();
  await page.getByText('Everything is healthy').waitFor();
  await gateway.kill();
  await page.getByText('Its health is unknown').waitFor();
  expect(await page.getByText('Everything is healthy').count()).toBe(0);
  await page.getByRole('navigation').getByRole('link', { name: 'Config' }).click();
  await page.getByText('Loading').waitFor();
  await gateway.start();
  expect(await editor.inputValue()).toBe(edit);
  await button(page, 'Review and apply').click();
  await dialog.getByText('This will cut off this console: the admin key changes').waitFor();
  await button(page, 'Apply anyway').click();
  await page.getByText('Log in with its admin key').waitFor();
  await logIn(page, 'another-key-for-the-tests');
  await editor.waitFor();
  expect(onDisk()).toContain('the-key-that-replaces-it');
});
