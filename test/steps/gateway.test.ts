import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type Loose, runCli, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { openStream } from '../support/sse.ts';
import { waitFor } from '../support/wait.ts';
import { startReceiver } from '../webhook/receiver.ts';

const site = (...flows: Loose[]) => ({ broker: {}, flows });

async function device({ mqttPort }: { mqttPort: number }) {
  const client = await connectMqtt(mqttPort);
  await client.subscribeAsync('out/#', { qos: 1 });
  const publish = (topic: string, ...payloads: string[]) =>
    Promise.all(payloads.map((payload) => client.publishAsync(topic, payload, { qos: 1 })));
  const lines = async (count: number) =>
    (await client.waitForMessages(count)).map(({ topic, payload }) => `${topic} ${payload}`);
  return { publish, lines };
}

test('steps keep order, their state survives a reload, and a restart hides no change', async () => {
  const steps = [{ decode: 'form' }, { map: '{ "c": $.t / 10, "door": $.d }' }, { split: '$' }, { changed: {} }];
  const flow = { from: 'in/#', steps, to: { topic: 'out/{#}' } };
  const gateway = await startGateway(site(flow));
  const first = await device(gateway);
  await first.publish('in/a', 't=210&d=shut', 't=210&d=open', 't=215&d=open');
  await gateway.reload(site({ from: 'other/#', to: { stream: '/events/other' } }, flow));
  await first.publish('in/a', 't=215&d=shut');
  expect(await first.lines(5)).toEqual([
    'out/a/c 21',
    'out/a/door shut',
    'out/a/door open',
    'out/a/c 21.5',
    'out/a/door shut',
  ]);
  await gateway.kill();
  const second = await device(await gateway.restart());
  await second.publish('in/a', 't=215&d=shut');
  expect(await second.lines(2)).toEqual(['out/a/c 21.5', 'out/a/door shut']);
});

test('an open window survives a reload, and a stop sends it', async () => {
  const receiver = await startReceiver();
  const flow = { from: 'in/#', steps: [{ every: { window: '24d' } }], to: { webhook: receiver.url } };
  const gateway = await startGateway(site(flow));
  const { publish } = await device(gateway);
  await publish('in/a', '1', '2');
  await gateway.reload(site(flow, { from: 'other/#', to: { stream: '/events/other' } }));
  await publish('in/a', '6');
  await gateway.restart();
  const [{ body }] = await receiver.waitForRequests(1);
  expect(JSON.parse(body).payload).toEqual({ min: 1, max: 6, mean: 3, last: 6, count: 3 });
});

test('a failure is a dead letter that names the step, and is redriven from where it failed', async () => {
  const flow = (map: string) => ({
    id: 'f',
    from: 'in/#',
    steps: [{ split: '$' }, { map }],
    to: { stream: '/events/a' },
  });
  const gateway = await startGateway(site(flow('$ * 2')));
  const stream = await openStream(`${gateway.url}/events/a`);
  await (await device(gateway)).publish('in/a', '[1, "x", 3]');
  const letter = await waitFor(async () => (await gateway.adminJson('/dlq/messages')).messages[0]);
  expect(letter).toMatchObject({
    error_code: 'STEP_FAILED',
    reason: expect.stringMatching(/^step 2 \(map\): .*number/),
  });
  await gateway.reload(site(flow('$')));
  await gateway.adminJson('/dlq/redrive', { json: { ids: [letter.id] } });
  expect((await stream.waitForMessages(3)).map(({ payload }) => payload)).toEqual([2, 6, 'x']);
});

test('check gives the line of a bad step', async () => {
  const file = join(scratchDir(), 'bridge.yaml');
  const steps = [
    'map: $rond($.a)',
    'map: { a: $.b }',
    'decode: { as: hex, layout: { a: u12 } }',
    'changed:',
    'evry: 1m',
  ];
  const lines = ['broker: {}', 'flows:', '  - from: a/#', '    to: { topic: b }', '    steps:'];
  writeFileSync(file, [...lines, ...steps.map((step) => `      - ${step}`)].join('\n'));
  const { problems } = JSON.parse((await runCli(['check', file, '--json'])).stdout);
  expect(problems.map(({ line, message }) => `${line} ${message}`)).toEqual([
    expect.stringMatching(/^6 .*\$rond is no function/),
    expect.stringMatching(/^7 .*put it in single quotes/),
    expect.stringMatching(/^8 .*expected u8, i8/),
    expect.stringMatching(/^10 .*did you mean "every"/),
  ]);
});

test('a config loads only the steps that it names, and no webhook code without a webhook', async () => {
  // Coverage data lists every script that the process ran.
  const folder = scratchDir();
  const flow = { from: 'in/#', steps: [{ decode: 'form' }], to: { topic: 'out' } };
  const gateway = await startGateway(site(flow), { env: { NODE_V8_COVERAGE: folder } });
  await gateway.stop();
  const report = readdirSync(folder).find((name) => name.startsWith(`coverage-${gateway.pid}-`)) ?? '';
  const code = JSON.parse(readFileSync(join(folder, report), 'utf8'))
    .result.flatMap(({ url }) => (url.startsWith('file:') ? readFileSync(new URL(url), 'utf8') : []))
    .join()
    .replaceAll('\\\n', '');
  const marks = [
    'is not a form',
    '_jsonata_lambda',
    'SPBV1.0_COMPRESSED',
    'redirects are not followed',
    'when its window ends',
  ];
  expect(marks.filter((mark) => code.includes(mark))).toEqual(['is not a form']);
});
