// A backlog must get through to a server that cannot take all of it within the sender's timeout.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { MqttBatcher } from '../../src/connectors/mqtt/batcher.ts';
import { connector as pulsar } from '../../src/connectors/pulsar/index.ts';
import { spec as pulsarSpec } from '../../src/connectors/pulsar/spec.ts';
import { Attempt } from '../../src/connectors/redialer.ts';
import { RedisWriter } from '../../src/connectors/redis/writer.ts';
import { OutageError } from '../../src/core/errors.ts';
import { message, startParts } from '../support/connector-parts.ts';
import { startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { cleanUp } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';
import { startReceiver } from '../webhook/receiver.ts';

const numbers = (count: number) => [...Array(count).keys()];

test('a webhook batch that times out twice goes in smaller ones, and these grow again', async () => {
  let mostLines = 30;
  const taken: number[][] = [];
  const receiver = await startReceiver(({ body }) => {
    const lines = body.trim().split('\n');
    if (lines.length > mostLines) return 'no answer';
    taken.push(lines.map((line) => JSON.parse(line).payload));
    // The link recovers.
    if (taken.at(-1).includes(20)) mostLines = 100;
    return undefined;
  });
  const to = { webhook: receiver.url, format: 'ndjson', batch: { size: 100, wait: '1s' }, timeout: '1s' };
  const policy = { backoff: { initial_interval: '50ms', max_interval: '50ms' } };
  const gateway = await startGateway({ broker: {}, flows: [{ from: 'in', to, policy }] });
  const device = await connectMqtt(gateway.mqttPort);
  await Promise.all(numbers(601).map((n) => device.publishAsync('in', `${n}`, { qos: 1 })));
  await waitFor(() => taken.flat().includes(600));

  expect([...new Set(taken.flat())]).toEqual(numbers(601));
  const [first, second] = receiver.requests;
  expect(second.headers['idempotency-key']).toBe(first.headers['idempotency-key']);
  expect(Math.max(...taken.map(({ length }) => length))).toBeGreaterThan(30);
});

test('a batch for another gateway shrinks until it crosses the link', async () => {
  const publisher = {
    toGateway: true,
    async publish({ message: { payload } }) {
      if (payload.length < 10_000) return;
      await sleep(20);
      throw new OutageError('the broker acknowledged nothing');
    },
  };
  const batcher = new MqttBatcher(publisher);
  const options = { qos: 1, retain: false, metadata: 'full', timeout: 20 };
  const backlog = numbers(120).map(() => message(Buffer.from(crypto.getRandomValues(new Uint8Array(1000)))));
  const attempt = async () => {
    const sends = await Promise.allSettled(backlog.map((message) => batcher.publish({ message, topic: 't', options })));
    return sends[0].status;
  };
  expect([await attempt(), await attempt(), await attempt()]).toEqual(['rejected', 'rejected', 'fulfilled']);
});

test("one subject's backlog goes to Redis in order, in commands of 16 kB at most", async () => {
  const commands: string[][] = [];
  const call = async (_name, args) => commands.push(args.slice(1).filter((arg) => typeof arg === 'string'));
  const writer = new RedisWriter({ redis: { call } }, { key_prefix: '', encode: 'JSON' }, new Attempt());
  await Promise.all(numbers(2000).map((n) => writer.send(message(`${n}`))));
  expect(commands.flat().map((member) => JSON.parse(member).payload)).toEqual(numbers(2000));
  expect(Math.max(...commands.map((members) => members.join('').length))).toBeLessThanOrEqual(16_384);
  expect(commands.length).toBeLessThan(20);
});

test('a backlog for many Pulsar topics opens four producers, and each answer allows one more', async () => {
  const answers: (() => void)[] = [];
  const verifyClient = ({ req }, admit) => admit(req.url.startsWith('/ws/'), 403);
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0, verifyClient }).on('connection', (socket) =>
    socket.on('message', (frame) =>
      answers.push(() => socket.send(JSON.stringify({ result: 'ok', context: JSON.parse(`${frame}`).context }))),
    ),
  );
  cleanUp(() => server.close());
  await once(server, 'listening');
  const url = `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const parts = await (await startParts(pulsarSpec, pulsar, { sender: { server: url } })).up();
  const sent = numbers(60).map((n) => parts.send(message('1'), `topic-${n}`));

  for (const due of [4, 8, 16, 32]) {
    await waitFor(() => answers.length >= due);
    await sleep(20);
    expect(answers).toHaveLength(due);
    for (const answer of answers.splice(0)) answer();
  }
  await Promise.all(sent);
});
