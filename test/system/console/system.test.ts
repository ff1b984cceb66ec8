import { expect, test } from 'vitest';
import { shippedConfig, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { freePort } from '../../support/server-process.ts';
import { button, choose, confirm, logIn, MARKUP, openConsole } from './console.ts';

test('System dismisses what is past, shows the log and what did not fit, restarts and restores', async () => {
  const listen = `127.0.0.1:${await freePort()}`;
  const old = await startGateway({
    bridge: { id: 'old-box' },
    http: { listen, admin_api_key: 'the-key-of-the-old-box' },
  });
  const backup = Buffer.from(await (await old.admin('/backup')).arrayBuffer());
  await old.stop();

  const { gateway, page } = await openConsole('system', { ...shippedConfig(), http: { listen } });
  await gateway.admin('/config', { method: 'PUT', body: JSON.stringify({ [MARKUP]: 1 }) });
  await button(page, 'Dismiss').click();
  await page.getByText('Everything is healthy').waitFor();
  await button(page, 'Warnings').click();
  await page
    .getByRole('region', { name: 'Recent log' })
    .getByRole('row', { name: /config refused.*onerror/i })
    .waitFor();

  const remotes = { central: { url: `mqtt://127.0.0.1:${await freePort()}`, outbox: { max_bytes: '64KiB' } } };
  await gateway.reload({
    http: { listen },
    broker: {},
    history: {},
    remotes,
    flows: [{ from: '#', to: { remote: 'central' } }],
  });
  const sensor = await connectMqtt(gateway.mqttPort, { protocolVersion: 4 });
  for (let n = 0; n < 12; n++) await sensor.publishAsync('a', 'x'.repeat(10_000), { qos: 1 });
  const { overflow } = (await gateway.adminJson('/status')).parts.find(
    ({ kind }: { kind: string }) => kind === 'sender',
  );
  await page.getByRole('row', { name: new RegExp(`central .* ${overflow.count} messages, from .* to `) }).waitFor();

  for (const letter of 'abcd') {
    const fields = Array.from({ length: 300 }, (_, n) => [letter + n, n]);
    await sensor.publishAsync('wide', JSON.stringify(Object.fromEntries(fields)), { qos: 1 });
  }
  await button(page, 'Delete series').dblclick({ delay: 100 });
  await page.keyboard.type('wide\n');
  await confirm(page, 'Delete');
  expect((await gateway.adminJson('/api/v1/series?topic=wide')).series).toEqual([]);
  await sensor.publishAsync('wide', '1', { qos: 1 });
  await button(page, 'Delete series').waitFor({ state: 'hidden' });

  await button(page, 'Restart').click();
  await confirm(page, 'Restart');
  await page.getByText('The gateway has restarted').waitFor();

  await choose(page, 'Restore a backup', Buffer.alloc(3 << 20, 'not a backup'));
  await confirm(page, 'Restore');
  await page.getByRole('region', { name: 'Backup' }).getByText('Cannot restore').waitFor();
  await choose(page, 'Restore a backup', backup);
  await confirm(page, 'Restore');
  await page.getByText('The backup is restored').waitFor();
  await logIn(page, old.adminKey);
  await page.locator('.brand').getByText('old-box').waitFor();
  await page.getByText('Restored the backup of').waitFor();
  expect(await gateway.stop()).toBe(0);
});
