import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { publish as publishTo, streamsConfig } from '../../operate/support.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { freePort } from '../../support/server-process.ts';
import { openStream } from '../../support/sse.ts';
import { deadLetters, fromBroker, numbers, pipeline, scriptedBroker, toMqtt } from '../../support/uplink.ts';
import { waitFor } from '../../support/wait.ts';
import { button, confirm, openConsole } from './console.ts';

test('System dismisses an overflow, makes dead letters for a removed sender, and deletes damaged files', async () => {
  const remotes = { central: { url: `mqtt://127.0.0.1:${await freePort()}`, outbox: { max_bytes: '64KiB' } } };
  const flows = [{ from: '#', to: { remote: 'central' } }];
  const { gateway, page } = await openConsole('system', { broker: {}, remotes, flows });
  const sensor = await connectMqtt(gateway.mqttPort, { protocolVersion: 4 });
  for (let n = 0; n < 12; n++) await sensor.publishAsync('a', 'x'.repeat(10_000), { qos: 1 });
  const { overflow, backlog } = (await gateway.adminJson('/status')).parts.find(({ kind }) => kind === 'sender');
  const lost = page.getByText(`${overflow.count} messages for sender central did not fit`);
  await lost.waitFor();
  await button(page, 'Dismiss').dblclick();
  await lost.waitFor({ state: 'detached' });

  await gateway.reload({ broker: {} });
  await button(page, 'Make dead letters').click();
  await page.getByText(`Its ${backlog} waiting messages become dead letters`).waitFor();
  await confirm(page, 'Make dead letters');
  expect(await deadLetters(gateway)).toHaveLength(backlog);
  await page.getByText('Everything is healthy').waitFor();

  await gateway.stop();
  writeFileSync(join(gateway.stateDir, 'store.mdb'), 'damaged');
  await gateway.restart();
  const { set_aside } = (await gateway.adminJson('/status')).store;
  await button(page, 'Delete the damaged files').click();
  expect(existsSync(set_aside)).toBe(true);
  await confirm(page, 'Delete');
  await page.getByText('Everything is healthy').waitFor();
  expect(existsSync(set_aside)).toBe(false);

  await gateway.admin('/config', { method: 'PUT', body: 'typo: 1' });
  expect((await gateway.admin('/config/refusal?at=2020-01-01T00:00:00.000Z', { method: 'DELETE' })).status).toBe(409);
});

test('a chosen route takes only the letters whose own route is gone', async () => {
  const { gateway, page, publish } = await openConsole('letters', streamsConfig(['a']));
  for (const payload of ['1', '2']) await publish('sensors/lost', payload);
  const config = streamsConfig(['a', 'b', 'c']);
  config.receivers.push({ id: 'other', transport: 'broker', topics: [{ topic: 'other/#', qos: 1 }] });
  config.routes = [
    { ...config.routes[0], id: 'strict', receiver_id: 'other' },
    ...['b', 'c'].map((id) => ({ id: `new-${id}`, receiver_id: 'in', bindings: [`to-${id}`] })),
  ];
  await gateway.reload(config);
  await publish('other/lost', '3');
  const chosen = await openStream(`${gateway.url}/events/c`);

  await page.getByText('3 messages, ').waitFor();
  await page.getByLabel('The config no longer has sort').selectOption('new-c');
  await button(page, 'Redrive 2').waitFor();
  await button(page, 'Redrive').first().click();
  await button(page, 'Redrive 1').click();
  await page.getByText(/The redrive ended.*Delivered 1 message$/).waitFor();
  expect((await chosen.waitForMessages(2)).map(({ payload }) => payload)).toEqual([1, 2]);
  expect(await deadLetters(gateway)).toMatchObject([{ subject: 'other/lost' }]);
});

test('Stop ends the redrive that was seen and keeps the rest, and the page tells when a restart has ended one', async () => {
  const held = [];
  const broker = await scriptedBroker({ publish: (packet) => held.push(packet) });
  const config = (value: string) => {
    const rules = [{ binding_id: 'to-out', match: [{ field: 'subject', operator: 'prefix', value }] }];
    // A route that holds each message keeps the job in its batch until the broker answers.
    return pipeline([fromBroker(), toMqtt(broker.port)], {
      resolver: { type: 'rules', rules },
      delivery_mode: 'direct_hold',
    });
  };
  const { gateway, page } = await openConsole('letters', config('nothing'));
  await publishTo(gateway, 'sensors/x', ...numbers(1100));
  await gateway.reload(config('sensors'));
  await page.getByText('1,100 messages, ').waitFor();
  await button(page, 'Redrive all').click();
  await waitFor(() => held.length > 0);
  expect((await gateway.admin('/dlq/redrive-job?id=an-earlier-one', { method: 'DELETE' })).status).toBe(409);
  await button(page, 'Stop').click();
  await page.getByText('It stops after those that are on their way').waitFor();
  const holding = broker.script;
  broker.script = {};
  for (const packet of held) broker.peer.acknowledge(packet);
  await page.getByText(/The redrive was stopped.*Delivered 1,000 messages$/).waitFor();

  await page.getByText(/^100 messages, /).waitFor();
  broker.script = holding;
  await button(page, 'Redrive all').click();
  await page.getByText('Redriving: 0 of 100').waitFor();
  await gateway.kill();
  await gateway.restart();
  await page.getByText('A restart ended the redrive').waitFor();
  expect((await gateway.adminJson('/dlq')).count).toBe(100);
});
