import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { FORMAT_VERSION } from '../../../src/store/store-opener.ts';
import { prepareGateway, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { sampleConfig } from './config.ts';

const versions = Array.from({ length: FORMAT_VERSION }, (_, index) => index + 1);

// Never remake a sample: each stands for the stores that are in the field.
test.each(versions)('a store of format %i opens whole', async (version) => {
  const central = await startGateway({ broker: {} });
  const collector = await connectMqtt(central.mqttPort);
  await collector.subscribeAsync('site/#', { qos: 1 });
  const gateway = prepareGateway(sampleConfig(central.mqttPort));
  mkdirSync(gateway.stateDir);
  // From format 2 on, a sample is from a crash, with its last commits in the journal.
  for (const suffix of version === 1 ? ['mdb'] : ['mdb', 'mdb-journal']) {
    const sample = readFileSync(new URL(`${version}.${suffix}.gz`, import.meta.url));
    writeFileSync(join(gateway.stateDir, `store.${suffix}`), gunzipSync(sample));
  }
  await gateway.start();

  expect(await collector.waitForMessages(2)).toMatchObject([
    { topic: 'site/sensors/up', payload: Buffer.from('waiting 1'), properties: { userProperties: { room: 'Süd' } } },
    { topic: 'site/sensors/up', payload: Buffer.of(0, 0xff, 0xfe) },
  ]);

  const { messages } = await gateway.adminJson('/dlq/messages?since=2027-01-01T00:00:00Z');
  expect(messages).toMatchObject([{ subject: 'sensors/stray', error_code: 'NO_BINDING_MATCH', route_id: 'route' }]);
  expect(atob((await gateway.adminJson(`/dlq/messages/${messages[0].id}`)).payload)).toBe('unrouted');

  const login = { username: 'logger', password: 'the-logger-password' };
  const logger = await connectMqtt(gateway.mqttPort, { ...login, clientId: 'logger', clean: false });
  await logger.waitForMessages(1);
  await logger.subscribeAsync('state/#', { qos: 1 });
  await logger.waitForMessages(2);
  expect(logger.payloads()).toEqual(['while away', 'open']);

  const worker = await connectMqtt(gateway.mqttPort);
  await worker.subscribeAsync('$share/workers/$queue/jobs', { qos: 1 });
  await worker.waitForMessages(2);
  expect(worker.payloads()).toEqual(['job 2', 'job 3']);
});
