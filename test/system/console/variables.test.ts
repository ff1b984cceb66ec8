import { expect, test } from 'vitest';
import { ADMIN_KEY, startGateway } from '../../support/gateway.ts';
import { button, logIn, newPage } from './console.ts';

test('a variable is not overwritten unseen, and one that holds the admin key warns first', async () => {
  const gateway = await startGateway({ http: { admin_api_key: `\${KEY:-${ADMIN_KEY}}` } });
  gateway.adminKey = ADMIN_KEY;
  const page = await newPage();
  await page.goto(`${gateway.url}/#/config`);
  await logIn(page, ADMIN_KEY);
  await button(page, 'Variables').click();

  await button(page, 'Add a variable').click();
  await gateway.adminJson('/variables/SITE', { method: 'PUT', json: { value: 'theirs' } });
  await page.getByLabel('Name').fill('SITE');
  await page.getByLabel('Value').fill('mine');
  await button(page, 'Save and apply').click();
  await page.getByText('SITE is already set').waitFor();
  await button(page, 'Cancel').click();

  await button(page, 'Set KEY').click();
  await page.getByLabel('Value').fill('another-key-for-the-tests');
  await button(page, 'Save and apply').click();
  await page.getByText('This will cut off this console: the admin key changes').waitFor();
  expect((await gateway.admin('/status')).status).toBe(200);
  await button(page, 'Save anyway').click();
  await page.getByText('Log in with the admin key that holds now').waitFor();
  await logIn(page, 'another-key-for-the-tests');
  await button(page, 'Variables').waitFor();
});
