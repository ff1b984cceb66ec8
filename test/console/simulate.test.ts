import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { runCli, shippedConfig, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';

test('simulate finds the gateway, and publishes as many readings as asked', async () => {
  const gateway = await startGateway(shippedConfig());
  const subscriber = await connectMqtt(gateway.mqttPort);
  await subscriber.subscribeAsync('sensors/#');
  const { code, stdout } = await gateway.cli(['simulate', '--count', '30', '--rate', '1000']);
  expect([code, stdout]).toEqual([0, expect.stringContaining('published 30 messages')]);
  const received = await subscriber.waitForMessages(30);
  expect(new Set(received.map(({ topic }) => topic)).size).toBe(15);
  const reading = received.find(({ topic }) => topic === 'sensors/temperature/room-3');
  expect(JSON.parse(String(reading?.payload))).toEqual({ type: 'temperature', value: expect.any(Number), unit: '°C' });
});

test('simulate says what to do about a refused login, no broker or a bad number', async () => {
  const gateway = await startGateway({ ...shippedConfig(), broker: { allow_anonymous: false } });
  expect(await gateway.cli(['simulate'])).toMatchObject({ code: 1, stderr: expect.stringContaining('user add') });
  const { password } = await gateway.adminJson('/broker/users', { json: { name: 'sim' } });
  expect((await gateway.cli(['simulate', '--count=1', '--username=sim', `--password=${password}`])).code).toBe(0);
  await gateway.stop();
  const absent = await runCli(['simulate', '--broker', `127.0.0.1:${gateway.mqttPort}`]);
  expect(absent).toMatchObject({ code: 1, stderr: expect.stringContaining('start a gateway') });
  expect(await runCli(['simulate', '--rate', 'fast'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('above 0'),
  });
});

test('the demo runs a gateway with sensors, and ends both', async () => {
  const config = join(scratchDir(), 'bridge.yaml');
  const anyPort = { listen: '127.0.0.1:0' };
  writeFileSync(config, stringify({ ...shippedConfig(), http: anyPort, broker: anyPort }));
  const demo = spawn(process.execPath, ['--import', 'tsx', 'scripts/demo.ts', config]);
  cleanUp(() => demo.kill());
  let output = '';
  demo.stdout.on('data', (chunk) => {
    output += chunk;
  });
  const address = await waitFor(() => /"http":"([\d.:]+)"/.exec(output)?.[1]);
  const stream = await fetch(`http://${address}/events/temperature`);
  let events = '';
  for await (const chunk of stream.body ?? []) {
    events += Buffer.from(chunk);
    if (events.includes('"subject":"sensors/temperature/')) break;
  }
  demo.kill();
  expect(await once(demo, 'close')).toEqual([0, null]);
});
