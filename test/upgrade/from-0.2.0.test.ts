// The folder 0.2.0 holds that release's configs and examples, and a site that it ran, as a folder and as a backup.
// Never remake them: they stand for what is in the field.

import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { prepareGateway, runCli, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { openStream } from '../support/sse.ts';
import keys from './0.2.0/keys.json';

const SAMPLES = resolve('test/upgrade/0.2.0');
const configFile = (name) => join(SAMPLES, 'configs', name);

test.each(readdirSync(join(SAMPLES, 'configs')))('its %s passes the check', async (name) => {
  expect(await runCli(['check', configFile(name)])).toMatchObject({ code: 0, stderr: '' });
});

test.each([
  ['bridge.yaml', '/events/temperature'],
  ['package.yaml', '/events/all?token=the-key-made-at-install'],
])('its %s carries a reading to %s', async (name, path) => {
  const text = readFileSync(configFile(name), 'utf8').replace(/listen: \S+/g, 'listen: 127.0.0.1:0');
  const gateway = await startGateway(/^http:/m.test(text) ? text : `${text}http: { listen: "127.0.0.1:0" }\n`);
  const stream = await openStream(gateway.url + path);
  await (await connectMqtt(gateway.mqttPort)).publishAsync('sensors/temperature/shed', '{"value":3}', { qos: 1 });
  expect(await stream.waitForMessages(1)).toMatchObject([
    { subject: 'sensors/temperature/shed', payload: { value: 3 } },
  ]);
});

async function unpackFolder(directory) {
  execFileSync('tar', ['-xzf', join(SAMPLES, 'site.tar.gz'), '-C', directory]);
}

async function restoreBackup(directory, env) {
  const where = ['--config', join(directory, 'bridge.yaml'), '--state-dir', join(directory, 'state')];
  expect(await runCli(['restore', join(SAMPLES, 'site.backup'), ...where], { env })).toMatchObject({ code: 0 });
}

test.each([
  ['folder', unpackFolder],
  ['backup', restoreBackup],
])("a site's %s keeps its keys, logins, board and every waiting message", async (_, putInPlace) => {
  const central = await startGateway({ broker: {} });
  const collector = await connectMqtt(central.mqttPort);
  await collector.subscribeAsync('shed/#', { qos: 1 });
  const [directory, env] = [scratchDir(), { UPLINK: `tcp://127.0.0.1:${central.mqttPort}` }];
  await putInPlace(directory, env);
  const gateway = prepareGateway(readFileSync(join(directory, 'bridge.yaml'), 'utf8'), { directory, env });
  gateway.adminKey = keys.admin;
  await gateway.start();

  await collector.waitForMessages(2);
  expect(collector.payloads()).toEqual(['21.50', '{"room":"Süd"}']);
  const { messages } = await gateway.adminJson('/dlq/messages');
  expect(messages).toMatchObject([{ subject: 'sensors/stray', error_code: 'NO_BINDING_MATCH' }]);

  const panel = await openStream(`${gateway.url}/events/panel?snapshot=1&token=the-key-of-the-panel`);
  expect((await panel.waitForEvent('snapshot')).data).toMatchObject({ subject: 'sensors/door', payload: 'open' });
  const wall = await fetch(`${gateway.url}/api/v1/boards/${keys.board.id}?token=${keys.board.key}`);
  expect(await wall.json()).toMatchObject({ name: 'Shed', tiles: [{ subject: 'sensors/door', kind: 'chart' }] });

  const login = { username: 'logger', password: 'the-logger-password', clientId: 'logger', clean: false };
  const logger = await connectMqtt(gateway.mqttPort, login);
  expect(await logger.waitForMessages(1)).toMatchObject([{ topic: 'sensors/up/1' }]);
  await expect(logger.publishAsync('sensors/up/3', '', { qos: 1 })).rejects.toThrow(/not authorized/i);

  const worker = await connectMqtt(gateway.mqttPort);
  await worker.subscribeAsync('$share/workers/$queue/jobs', { qos: 1 });
  expect(await worker.waitForMessages(1)).toMatchObject([{ payload: Buffer.from('job 1') }]);
  expect(gateway.logs.filter(({ level }) => level === 'error' || level >= 50)).toEqual([]);
});
