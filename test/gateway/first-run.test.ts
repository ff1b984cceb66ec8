import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { runCli, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { openStream } from '../support/sse.ts';

test('the shipped config sorts readings into three streams, and writes nothing to do it', async () => {
  const shipped = parse(readFileSync('bridge.yaml', 'utf8'));
  const gateway = await startGateway({ ...shipped, http: { stream_listen: '127.0.0.1:0' }, broker: {} });
  const streams = await Promise.all(
    ['temperature', 'humidity', 'other'].map((name) => openStream(`${gateway.url}/events/${name}`)),
  );
  const sensor = await connectMqtt(gateway.mqttPort);
  const topics = ['lights/hall', 'sensors/temperature/room-3', 'sensors/humidity/cellar', 'sensors/wind'];
  for (const topic of topics) await sensor.publishAsync(topic, '{"value":21.50}', { qos: 1 });

  const received = await Promise.all(streams.map((stream) => stream.waitForMessages(1)));
  expect(received.map((messages) => messages.map(({ subject }) => subject))).toEqual(
    topics.slice(1).map((topic) => [topic]),
  );
  expect(streams[0].named('message')[0].text).toMatch(
    /^\{"id":"[^"]+","subject":"sensors\/temperature\/room-3","ts":\d{13},"payload":\{"value":21.50\}\}$/,
  );
  expect(await (await gateway.admin('/metrics')).text()).toMatch(/^edgebridge_store_flushes_total 0$/m);
  expect(await gateway.stop()).toBe(0);
});

test('check passes a good file, and exits with 2 on a bad or missing one', async () => {
  expect(await runCli(['check', 'bridge.yaml'])).toMatchObject({
    code: 0,
    stdout: 'bridge.yaml is valid: 3 flows, 3 sources, 3 destinations\n',
  });
  const cwd = scratchDir();
  writeFileSync(join(cwd, 'bad.yaml'), 'http:\n  lissen: ":80"\n');
  expect(await runCli(['check', 'bad.yaml'], { cwd })).toMatchObject({
    code: 2,
    stderr: 'bad.yaml:2:3: http.lissen: unknown key; did you mean "listen"?\n',
  });
  expect(JSON.parse((await runCli(['check', '--json', 'bad.yaml'], { cwd })).stdout)).toMatchObject({
    valid: false,
    problems: [{ line: 2, column: 3 }],
  });
  expect(await runCli(['check', 'none.yaml'], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('none.yaml'),
  });
});

test('explain names the rule that takes a message, and why the others do not', async () => {
  const explain = async (topic) =>
    (await runCli(['explain', '--config', 'test/support/rules.yaml', '--topic', topic])).stdout;
  expect(await explain('sensors/humidity/cellar')).toBe(`route sse-dispatch: rule 2 matches
    rule 1 (to-temperature): needs subject prefix "sensors/temperature/", but it is "sensors/humidity/cellar"
  * rule 2 (to-humidity): matches
  -> sse-humidity by to-humidity (http /events/humidity)
`);
  expect(await explain('sensors/wind')).toMatch(
    /no rule matches, so it goes to the default binding[\s\S]*-> sse-other/,
  );
  expect(await explain('lights/hall')).toBe(
    'route sse-dispatch: not reached: receiver sensor-in subscribes only to sensors/#\n',
  );
});

test('help lists every command, and bad usage exits with 2', async () => {
  const { code, stdout } = await runCli(['--help']);
  expect(code).toBe(0);
  for (const command of 'run init check explain simulate tail status apply dlq queue user backup restore'.split(' '))
    expect(stdout).toMatch(new RegExp(`^  ${command}\\b`, 'm'));
  expect(await runCli(['chek'])).toMatchObject({ code: 2, stderr: expect.stringContaining('Did you mean check?') });
  expect(await runCli(['-config', 'none.yaml', '--state-dir', scratchDir()])).toMatchObject({ code: 2 });
});
