import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { RawClient } from '../../broker/support.ts';
import { health, numbers, publish, runningHash, sha256, streamsConfig } from '../../operate/support.ts';
import { type GatewayProcess, runCli } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { openStream } from '../../support/sse.ts';
import { waitFor } from '../../support/wait.ts';
import { gatewayOnSmallDisk } from './small-disk.ts';

const QUOTA_EXCEEDED = 0x97;

async function expectStreaming(gateway: GatewayProcess) {
  const stream = await openStream(`${gateway.url}/events/a`);
  await publish(gateway, 'sensors/a/x', '1');
  await stream.waitForMessages(1);
}

/** Publishes what has to be stored. Resolves to the payloads that were acknowledged. */
async function tryToStore(gateway: GatewayProcess, payloads: string[]) {
  const client = await connectMqtt(gateway.mqttPort);
  const stored = (payload: string) =>
    client.publishAsync('sensors/lost', payload, { qos: 1 }).then(
      () => [payload],
      (error) => {
        expect(error.code).toBe(QUOTA_EXCEEDED);
        return [];
      },
    );
  return (await Promise.all(payloads.map(stored))).flat();
}

async function deadLetters(gateway: GatewayProcess) {
  const lines = (await (await gateway.admin('/dlq/export')).text()).split('\n').filter(Boolean);
  return lines.map((line) => atob(JSON.parse(line).payload));
}

async function fillWithMessages(gateway: GatewayProcess) {
  const acknowledged: string[] = [];
  for (let round = 0; ; round++) {
    const batch = numbers(200, round * 200).map((n) => n.padEnd(1500, '.'));
    const stored = await tryToStore(gateway, batch);
    acknowledged.push(...stored);
    if (stored.length < batch.length) return acknowledged;
  }
}

const recovered = (gateway: GatewayProcess) => waitFor(async () => (await health(gateway)).status === 'ok');

test('a disk that messages fill: nothing is falsely acknowledged, streams and backup go on, and a purge heals it', async () => {
  const { gateway } = await gatewayOnSmallDisk(streamsConfig(['a']));
  await gateway.start();
  const acknowledged = await fillWithMessages(gateway);
  expect(acknowledged.length).toBeGreaterThan(1000);
  expect(await health(gateway)).toEqual({ status: 'degraded', causes: ['store_full'] });
  expect(await (await gateway.admin('/metrics')).text()).toMatch(/^edgebridge_receiver_refused_total\S* [1-9]/m);
  await expectStreaming(gateway);
  const file = join(gateway.directory, 'full.backup');
  expect(await runCli(['backup', file, '--url', gateway.url, '--key', gateway.adminKey])).toMatchObject({ code: 0 });

  await gateway.kill();
  await gateway.start();
  expect(await deadLetters(gateway)).toEqual(acknowledged);
  await expectStreaming(gateway);
  expect(await gateway.adminJson('/dlq/purge', { json: { confirm_purge_all: true } })).toEqual({
    deleted: acknowledged.length,
  });
  expect(await tryToStore(gateway, numbers(100))).toHaveLength(100);
  await recovered(gateway);
});

test('a disk that something else keeps full: purge and reload work, and it recovers when space returns', async () => {
  const { gateway, disk } = await gatewayOnSmallDisk(streamsConfig(['a']));
  await gateway.start();
  await tryToStore(
    gateway,
    numbers(2000).map((n) => n.padEnd(500, '.')),
  );
  disk.fill();
  await fillWithMessages(gateway);
  // Whatever filled the disk also takes the room that the gateway has just given up.
  disk.fill();
  await expectStreaming(gateway);
  await gateway.reload(streamsConfig(['a', 'b']));
  expect(await runningHash(gateway)).toBe(sha256(readFileSync(gateway.configFile, 'utf8')));
  await gateway.waitForLog('cannot save the last good config');
  await gateway.adminJson('/dlq/purge', { json: { confirm_purge_all: true } });
  expect(await deadLetters(gateway)).toEqual([]);

  disk.free();
  await recovered(gateway);
  expect(await tryToStore(gateway, numbers(100))).toHaveLength(100);
});

test('on a full disk MQTT 3.1.1 devices stay connected, and one with a persistent session loses nothing', async () => {
  const { gateway, disk } = await gatewayOnSmallDisk(streamsConfig(['a']));
  await gateway.start();
  const connect = (options = {}) => RawClient.connect(gateway.mqttPort, { version: 4, ...options });
  const will = { topic: 'sensors/will', payload: 'gone' };
  const [reader, plug, meter] = await Promise.all(
    [{}, { will }, { will, clientId: 'meter', clean: false }].map(connect),
  );
  for (const device of [plug, meter]) await device.subscribe('cmnd', { qos: 0 });
  disk.fill();
  const stored = await fillWithMessages(gateway);
  disk.fill();
  await reader.subscribe('sensors/#');

  const readings = (name: string) => numbers(5).map((n) => `${name} ${n}`.padEnd(50_000, '.'));
  for (const reading of readings('plug')) await plug.publish('sensors/lost', reading);
  meter.send(...readings('meter').map((reading) => meter.publishPacket('sensors/lost', reading)));
  await reader.received(10);
  await reader.publish('cmnd', 'on');
  await Promise.all([plug.received(1), meter.received(1), meter.sync()]);
  const acknowledged = () => meter.packets.filter(({ cmd }) => cmd === 'puback').length;
  expect(acknowledged()).toBe(0);

  disk.free();
  await waitFor(() => acknowledged() === 5);
  expect(await deadLetters(gateway)).toEqual([...stored, ...readings('meter')]);
  await Promise.all([reader, plug, meter].map((client) => client.sync()));
  expect(reader.payloads).toEqual([...readings('plug'), ...readings('meter')]);
});

test('a first start on a full disk streams, and stores once there is room', async () => {
  const { gateway, disk } = await gatewayOnSmallDisk(streamsConfig(['a'], { http: { admin_api_key: undefined } }));
  disk.fill();
  await gateway.start();
  await expectStreaming(gateway);
  expect(await tryToStore(gateway, ['1'])).toEqual([]);
  const { stdout } = await runCli(['status', '--state-dir', disk.path]);
  expect(stdout).toContain('no space left');

  disk.free();
  await recovered(gateway);
  expect(await tryToStore(gateway, ['2'])).toEqual(['2']);
});

test.each(['stop', 'kill'] as const)(
  'a disk that comes up read-only after a %s keeps its logins and messages',
  async (end) => {
    const { gateway, disk } = await gatewayOnSmallDisk(streamsConfig(['a']));
    await gateway.start();
    await gateway.adminJson('/broker/users', { json: { name: 'probe', password: 'the-probe-password' } });
    await tryToStore(gateway, ['before']);
    await gateway[end]();
    disk.remount('ro');

    await gateway.restart('a broken file: [');
    expect(await health(gateway)).toEqual({ status: 'degraded', causes: ['config_refused', 'store_read_only'] });
    await expectStreaming(gateway);
    await connectMqtt(gateway.mqttPort, { username: 'probe', password: 'the-probe-password' });
    expect(await tryToStore(gateway, ['refused'])).toEqual([]);
    expect((await gateway.admin('/dlq/purge', { json: { confirm_purge_all: true } })).status).toBe(503);
    expect(await deadLetters(gateway)).toEqual(['before']);
    expect((await gateway.admin('/backup')).status).toBe(200);

    disk.remount('rw');
    await waitFor(async () => (await tryToStore(gateway, ['after'])).length);
    expect(await deadLetters(gateway)).toEqual(['before', 'after']);
    await waitFor(async () => (await runCli(['status', '--state-dir', disk.path])).code === 0, 'the lock to be taken');
  },
);
