import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { shippedConfig } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { cleanUp } from '../../support/scratch.ts';
import { freePort } from '../../support/server-process.ts';
import { openStream } from '../../support/sse.ts';
import { waitFor } from '../../support/wait.ts';
import { button, choose, confirm, download, MARKUP, openConsole } from './console.ts';

test('Flow shows rates, a sender that is down with its backlog, explanations and pattern verdicts', async () => {
  const config = shippedConfig();
  config.senders.push({ id: 'history', transport: 'redis', options: { address: `127.0.0.1:${await freePort()}` } });
  config.bindings.push({ id: 'to-history', sender_id: 'history' });
  config.routes.push({
    id: 'archive',
    receiver_id: 'sensor-in',
    bindings: ['to-history'],
    delivery_mode: 'shared_outbox',
  });
  const { page, publish } = await openConsole('flow', config);
  const box = (id: string) => page.getByRole('listitem', { name: id, exact: true });
  await publish('sensors/humidity/a', '{"value":55}');
  const sensor = setInterval(() => publish('sensors/humidity/a', '{"value":55}').catch(() => {}), 100);
  cleanUp(() => clearInterval(sensor));
  await box('sse-humidity')
    .getByText(/^[1-9][\d.]*\/s$/)
    .waitFor();
  await box('sse-temperature').getByText('0/s').waitFor();
  await box('history').getByText('down', { exact: true }).waitFor();
  await box('history')
    .getByText(/\d+ waiting/)
    .waitFor();

  await page.getByLabel('Topic', { exact: true }).fill('sensors/humidity/a');
  await page.getByText('Goes to sse-humidity').waitFor();
  expect(await page.locator('.box.lit strong').allTextContents()).toEqual([
    'sensor-in',
    'archive',
    'sse-dispatch',
    'history',
    'sse-humidity',
  ]);
  await page.getByLabel('Topic', { exact: true }).fill('elsewhere');
  await page.getByText('No sender would get it').waitFor();

  await page.getByLabel('Pattern', { exact: true }).fill('{"value":55}');
  await page.getByText('The sample does not match').waitFor();
  await page.getByRole('link', { name: 'sensors/humidity/a' }).waitFor();
  await page.getByLabel('Sample message').fill('{"value":55,"more":1}');
  await page.getByText('The sample matches').waitFor();
  await page.getByLabel('Pattern', { exact: true }).fill('{"a":{"__match__":"near"}}');
  await page.getByText('unknown matcher "near"').waitFor();
});

test('Devices adds a login that works, shows who is connected and refused, and revokes it', async () => {
  const { gateway, page } = await openConsole('devices');
  await button(page, 'Add a login').click();
  await page.getByLabel('Name').fill('pump');
  await page.getByLabel('May publish to').fill('tele/#/x');
  await button(page, 'Add').click();
  await page.getByRole('dialog').getByRole('alert').waitFor();
  await page.getByLabel('May publish to').fill('tele/pump/#');
  await button(page, 'Add').click();
  const password = (await page.locator('.snippet pre').textContent())?.split('MqttPassword ')[1];
  await confirm(page, 'Close');

  const pump = await connectMqtt(gateway.mqttPort, { clientId: MARKUP, username: 'pump', password });
  await expect(connectMqtt(gateway.mqttPort, { clientId: 'typo', username: 'pump', password: 'no' })).rejects.toThrow();
  await page.getByRole('region', { name: 'Connected' }).getByText(MARKUP).waitFor();
  await page
    .getByRole('region', { name: 'Refused' })
    .getByRole('row', { name: /typo.*password/i })
    .waitFor();

  await button(page, 'Change').click();
  expect(await page.getByLabel('May subscribe to').inputValue()).toBe('tele/pump/#');
  await gateway.adminJson('/broker/users/pump', { method: 'PUT', json: { deny: ['tele/pump/x'] } });
  await button(page, 'Save').click();
  await page.getByRole('dialog').getByRole('alert').waitFor();
  await confirm(page, 'Cancel');
  await page.getByRole('cell', { name: 'tele/pump/x' }).waitFor();
  await button(page, 'Change').click();
  await page.getByLabel('May publish to').fill('a/b, %u/#');
  await page.getByLabel('Password').selectOption('Type a new one');
  await page.getByLabel('New password').fill('a password of my own');
  await button(page, 'Save').click();
  await page.getByText('FullTopic pump/%prefix%/').waitFor();
  await confirm(page, 'Close');
  await page.getByRole('row', { name: 'pump a/b, %u/# tele/pump/# tele/pump/x' }).waitFor();
  const changed = await connectMqtt(gateway.mqttPort, { username: 'pump', password: 'a password of my own' });
  await button(page, 'Revoke').click();
  await confirm(page, 'Revoke');
  await waitFor(() => !pump.connected && !changed.connected);
  await page.getByText('None yet').waitFor();

  await button(page, 'Import from Mosquitto').click();
  await choose(page, 'Choose the password file', Buffer.from('\uFEFFfan:its-own-password\r\n'));
  await choose(page, 'Choose the ACL file', Buffer.from('user fan\r\ntopic write air/#\r\n'));
  await waitFor(() => page.getByLabel('ACL file').inputValue());
  await confirm(page, 'Import');
  await confirm(page, 'Close');
  await page.getByRole('row', { name: /^fan air\/# nothing/ }).waitFor();
  await connectMqtt(gateway.mqttPort, { username: 'fan', password: 'its-own-password' });
});

test('Dead letters shows reasons and payloads, and exports, redrives and purges', async () => {
  const config = shippedConfig();
  config.routes[0].resolver.default_binding = undefined;
  const { gateway, page, publish } = await openConsole('letters', config);
  await page.getByText('No dead letters').waitFor();
  for (const n of [1, 2, 3]) await publish(`sensors/other/${n}`, MARKUP);
  await waitFor(async () => (await button(page, 'View').count()) === 3);
  await button(page, 'View').last().click();
  await page.getByRole('dialog').getByText('NO_BINDING_MATCH').waitFor();
  expect(await page.locator('.snippet pre').textContent()).toBe(MARKUP);
  await confirm(page, 'Close');
  expect(
    String(await download(page, 'Export'))
      .trim()
      .split('\n'),
  ).toHaveLength(3);

  await button(page, 'Redrive').first().click();
  await page.getByText('1 not delivered').waitFor();
  await gateway.reload(shippedConfig());
  const stream = await openStream(`${gateway.url}/events/other`);
  await button(page, 'Redrive').first().dblclick({ delay: 100 });
  expect(await stream.waitForMessages(1)).toMatchObject([{ subject: 'sensors/other/1' }]);

  // This one comes after the export, and so outlives the purge.
  await gateway.reload(config);
  await publish('sensors/other/4', '4');
  await page.getByRole('cell', { name: 'sensors/other/4' }).waitFor();
  await button(page, 'Purge all').click();
  await page.getByRole('dialog', { name: 'Purge 2 dead letters?' }).waitFor();
  await confirm(page, 'Purge');
  expect((await gateway.adminJson('/dlq/messages')).messages).toMatchObject([{ subject: 'sensors/other/4' }]);

  config.routes[0].id = 'renamed';
  await gateway.reload(config);
  await publish('sensors/other/5', '5');
  await page.getByLabel('The config no longer has sse-dispatch').waitFor();
  await page.getByLabel('Route', { exact: true }).selectOption('renamed (1)');
  await page.getByLabel('Failed before').fill('2001-01-01T00:00');
  await page.getByText('None matches').waitFor();
  await page.getByLabel('Failed before').fill('');
  await button(page, 'Purge 1').click();
  await confirm(page, 'Purge');
  expect((await gateway.adminJson('/dlq/messages')).messages).toMatchObject([{ subject: 'sensors/other/4' }]);
});

test('Redrive all outlasts a reload and goes through every page, past those that fail again', async () => {
  const config = shippedConfig();
  config.routes[0].resolver.default_binding = undefined;
  const { gateway, page, publish } = await openConsole('letters', config);
  await Promise.all(Array.from({ length: 250 }, (_, n) => publish(n % 2 ? 'sensors/odd' : 'sensors/even', '1')));
  config.routes[0].resolver.rules[0].match[0].value = 'sensors/odd';
  await gateway.reload(config);
  await page.reload();
  await button(page, 'Redrive all').click();
  await page.getByText(/Redriving|The redrive ended/).waitFor();
  await page.reload();
  await page.getByText('Delivered 125 messages; 125 not delivered').waitFor();
});

test("Queues shows a group's lag and messages, and clears only what it showed", async () => {
  const { gateway, page, publish } = await openConsole('queues');
  await page.getByText('No queues yet').waitFor();
  const worker = await connectMqtt(gateway.mqttPort);
  await worker.subscribeAsync('$share/packers/$queue/tasks/orders', { qos: 1 });
  await worker.endAsync();
  for (const n of [1, 2, 3]) await publish('$queue/tasks/orders', String(n));
  await page.getByRole('row', { name: /packers None connected 3 0/ }).waitFor();
  await button(page, 'Messages').click();
  await button(page, 'View').last().click();
  expect(await page.locator('.snippet pre').textContent()).toBe('3');
  await confirm(page, 'Close');
  await button(page, 'Clear this group').click();
  await publish('$queue/tasks/orders', 'later');
  await confirm(page, 'Clear');
  await page.getByRole('row', { name: /packers None connected 1 0/ }).waitFor();
  await page.getByRole('row', { name: /^later Waiting/ }).waitFor();
  await button(page, 'Delete').click();
  await publish('$queue/tasks/orders', 'later still');
  await button(page, 'Delete').last().click();
  await page.getByText('has taken new messages meanwhile').waitFor();
  await confirm(page, 'Cancel');
  await page.getByRole('row', { name: /packers None connected 2 0/ }).waitFor();
  await button(page, 'Purge').click();
  await confirm(page, 'Purge');
  await page.getByRole('row', { name: /packers None connected 0 0/ }).waitFor();

  const picky = await connectMqtt(gateway.mqttPort);
  const manual = { qos: 1, properties: { userProperties: { ack: 'manual' } } } as const;
  await picky.subscribeAsync('$share/packers/$queue/tasks/orders', manual);
  await publish('$queue/tasks/orders', 'bad');
  const userProperties = { ...(await picky.waitForMessages(1))[0].properties.userProperties };
  await picky.publishAsync('$queue/tasks/orders/$reject', '', { qos: 1, properties: { userProperties } });
  await picky.endAsync();
  await publish('$queue/tasks/orders', 'left over');
  await page.getByRole('row', { name: /packers None connected 1 0/ }).waitFor();
  await button(page, 'Remove').click();
  await page.getByText("It is the last group, so the queue's 1 message will be discarded").waitFor();
  await confirm(page, 'Remove');
  expect((await gateway.adminJson('/queues')).queues).toMatchObject([{ depth: 0, groups: [] }]);
  await page.getByRole('link', { name: 'Dead letters' }).click();
  await page.getByRole('cell', { name: 'Queue tasks/orders, group packers' }).waitFor();
});

test('Config masks secrets, marks errors by line, shows the difference, applies and rolls back', async () => {
  const { gateway, page } = await openConsole('config');
  const original = readFileSync(gateway.configFile, 'utf8');
  const editor = page.getByLabel('bridge.yaml');
  const text = await editor.inputValue();
  expect(text).not.toContain(gateway.adminKey);

  await editor.fill(text.replace('state_dir', 'state_dri'));
  const line = text.split('\n').findIndex((one) => one.includes('state_dir')) + 1;
  await page.getByRole('button', { name: new RegExp(`Line ${line} .*did you mean "state_dir"`) }).waitFor();
  expect(await button(page, 'Review and apply').isDisabled()).toBe(true);

  await editor.fill(text.replace('id: edgebridge', 'id: barn'));
  await page.getByRole('link', { name: 'System' }).click();
  await page.getByRole('link', { name: 'Config' }).click();
  await button(page, 'Review and apply').click();
  await page.getByRole('dialog').waitFor();
  expect(await page.locator('.removed, .added').allTextContents()).toEqual(['-   id: edgebridge', '+   id: barn']);
  await confirm(page, 'Apply');
  await page.locator('.brand').getByText('barn').waitFor();
  expect(readFileSync(gateway.configFile, 'utf8')).toBe(original.replace('id: edgebridge', 'id: barn'));

  await button(page, 'Roll back').click();
  await confirm(page, 'Roll back');
  await waitFor(async () => (await editor.inputValue()) === text);
  expect(readFileSync(gateway.configFile, 'utf8')).toBe(original);
});

test('System shows health, disk, memory, clock and version, and gives a backup', async () => {
  const { gateway, page } = await openConsole('system');
  const { version } = await gateway.adminJson('/status');
  await page.getByText('Everything is healthy').waitFor();
  for (const name of ['Disk', 'Memory'])
    await page
      .getByRole('region', { name })
      .getByText(/free of \d/)
      .waitFor();
  await page.getByRole('region', { name: 'About' }).getByText(`edgebridge ${version}`).waitFor();
  expect(gunzipSync(await download(page, 'Download backup')).includes(readFileSync(gateway.configFile, 'base64'))).toBe(
    true,
  );

  await page.clock.setFixedTime(Date.now() + 3.5 * 3_600_000);
  await page.getByText('3 h behind this browser').waitFor();
  gateway.writeConfig('bridge: [');
  await page.getByRole('alert').getByText('A new config was refused').waitFor();
});
