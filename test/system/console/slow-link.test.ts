import { expect, test } from 'vitest';
import { shippedConfig, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { cleanUp } from '../../support/scratch.ts';
import { TcpProxy } from '../../support/tcp-proxy.ts';
import { waitFor } from '../../support/wait.ts';
import { button, logIn, newPage } from './console.ts';

test('by keyboard on a phone with a bad link, an action is done once, and a lost answer is not called a failure', async () => {
  const gateway = await startGateway(shippedConfig());
  const link = await TcpProxy.start(gateway.port('http'));
  cleanUp(() => link.close());
  const page = await newPage({ viewport: { width: 360, height: 720 } });
  await page.goto(`http://127.0.0.1:${link.port}/`);
  await logIn(page, gateway.adminKey);
  const focused = () => page.evaluate('document.activeElement.textContent');
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const refusals = Array.from({ length: 60 }, (_, n) => ({ clientId: `typo-${n}`, username: 'nobody', password: 'x' }));
  await Promise.allSettled(refusals.map((login) => connectMqtt(gateway.mqttPort, login)));

  await page.getByRole('navigation').getByRole('link', { name: 'Devices' }).press('Enter');
  await page.getByText(/The first 3 of \d\d/).waitFor();
  expect((await page.getByRole('region', { name: 'Logins' }).boundingBox())?.y).toBeLessThan(500);
  for (const tab of await page.getByRole('navigation').getByRole('link').all()) {
    const { x = 0, width = 0 } = (await tab.boundingBox()) ?? {};
    expect(x + width).toBeLessThanOrEqual(360);
  }

  await press('Tab');
  expect(await focused()).toBe('Add a login');
  await press('Enter');
  await page.getByLabel('Name').waitFor();
  await page.keyboard.type('pump');
  const writes: string[] = [];
  page.on('request', (request) => request.method() === 'POST' && writes.push(request.url()));
  link.freeze('server');
  await press('Enter', 'Enter', 'Enter');
  await waitFor(() => writes.length > 0);
  link.restore();
  await page.getByText('The password is not shown again').waitFor();
  expect(writes).toHaveLength(1);
  await press('Escape');
  await waitFor(async () => (await focused()) === 'Add a login', 'the focus to return');

  await button(page, 'Revoke').press('Enter');
  link.freeze('server');
  await page.getByRole('dialog').getByRole('button', { name: 'Revoke' }).press('Enter');
  await press('Escape');
  await page.getByRole('dialog').waitFor({ state: 'hidden' });
  link.cut();
  await page.getByText('this may or may not have been done').waitFor();
  link.restore();
  await page.locator('.session').getByText('Connected').waitFor();
});
