import { expect, test } from 'vitest';
import { shippedConfig, startGateway } from '../../support/gateway.ts';
import { playInstaller } from '../../updates/installer.ts';
import { button, confirm, logIn, MARKUP, newPage } from './console.ts';

test('System installs a bundle, asks before an older one, and shows why one was rolled back', async () => {
  const installer = playInstaller();
  const gateway = await startGateway(shippedConfig(), installer);
  const page = await newPage();
  await page.goto(`${gateway.url}/#/system`);
  await logIn(page, gateway.adminKey);

  const buffer = Buffer.alloc(1_500_000, 'a system');
  const [chooser] = await Promise.all([page.waitForEvent('filechooser'), button(page, 'Install an update').click()]);
  await chooser.setFiles({ name: 'system.raucb', mimeType: '', buffer });
  await confirm(page, 'Install');
  const first = await installer.takeRequest(gateway.stateDir);
  expect([first.request.allow_older, first.bundle.equals(buffer)]).toEqual([false, true]);
  first.report('refused', { cause: 'it is older', older: true });

  await button(page, 'Install the older system').click();
  const { request, report } = await installer.takeRequest(gateway.stateDir);
  expect(request.allow_older).toBe(true);
  report('installing', { percent: 40 });
  await page.getByText(/^Installing 1\.2\.0 .*40%$/).waitFor();
  expect(await button(page, 'Install an update').isDisabled()).toBe(true);

  report('rolled_back', { cause: 'its gateway did not start', log: [MARKUP] });
  await page.getByText(/Rolled back .*its gateway did not start/).waitFor();
  await page.getByText('The last warnings').click();
  await page.getByText(MARKUP).waitFor();
});
