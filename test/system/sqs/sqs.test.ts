import { randomBytes, randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { decode } from '../../../src/connectors/sqs/decode.ts';
import { connector } from '../../../src/connectors/sqs/index.ts';
import { spec } from '../../../src/connectors/sqs/spec.ts';
import { OutageError } from '../../../src/core/errors.ts';
import { READING, runExample } from '../../support/cloud-example.ts';
import { receiverContract, senderContract } from '../../support/connector-contract.ts';
import { message, type PartOptions, startParts } from '../../support/connector-parts.ts';
import { DUMMY_LOGIN, type Moto, startMoto } from '../../support/moto.ts';
import { cleanUp } from '../../support/scratch.ts';
import { TcpProxy } from '../../support/tcp-proxy.ts';
import { waitFor } from '../../support/wait.ts';

let moto: Moto;
beforeAll(async () => {
  moto = await startMoto();
});
afterAll(() => moto?.stop());

const QUICK_POLL = { wait_time_seconds: 1, poll_backoff_initial: '50ms', poll_backoff_max: '200ms' };
const QUICK_RETRY = { reconnect_delay: '50ms', reconnect_max_delay: '200ms' };

const start = (options: PartOptions) => startParts(spec, connector, options);
const running = async (options: PartOptions) => (await start(options)).up();

async function createQueue(name: string = randomUUID(), Attributes = {}) {
  const fifo = name.endsWith('.fifo') ? { FifoQueue: 'true' } : {};
  const { QueueUrl } = await moto.sqs.createQueue({ QueueName: name, Attributes: { ...fifo, ...Attributes } });
  return {
    name,
    options: { ...DUMMY_LOGIN, queue_url: QueueUrl },
    put: (MessageBody: string, more = {}) => moto.sqs.sendMessage({ QueueUrl, MessageBody, ...more }),
    async take(WaitTimeSeconds = 0) {
      const all = { MessageAttributeNames: ['All'], MessageSystemAttributeNames: ['All' as const] };
      return (
        (await moto.sqs.receiveMessage({ QueueUrl, MaxNumberOfMessages: 10, WaitTimeSeconds, ...all })).Messages ?? []
      );
    },
    /** Visible, hidden and delayed. */
    async counts() {
      const { Attributes: all } = await moto.sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['All'] });
      return ['', 'NotVisible', 'Delayed'].map((kind) => all[`ApproximateNumberOfMessages${kind}`]).join();
    },
  };
}

describe('sender', () => {
  test('writes text as the body and headers as attributes', async () => {
    const queue = await createQueue();
    const { send } = await running({ sender: queue.options });
    await send(message('{"t":21.50}', { id: 'm-1', headers: { unit: '°C' } }));
    const [{ Body, MessageAttributes }] = await queue.take();
    expect(Body).toBe('{"t":21.50}');
    const attributes = Object.entries(MessageAttributes).map(([name, { StringValue }]) => [name, StringValue]);
    expect(Object.fromEntries(attributes)).toEqual({
      Subject: 'sensors/room-1',
      'x-bridge.message-id': 'm-1',
      'x-bridge.ts': expect.stringMatching(/^\d{13}$/),
      unit: '°C',
    });
  });

  test('carries any payload and any headers to another gateway', async () => {
    const queue = await createQueue();
    const { send, inlet } = await running({ sender: queue.options, receiver: { ...queue.options, ...QUICK_POLL } });
    const many = Object.fromEntries(Array.from({ length: 15 }, (_, index) => [`h${index}`, `v${index}`]));
    const headers = { 'a b': 'spaced', 'AWS.x': 'reserved', empty: '', nul: '\0', Subject: 'mine', ...many };
    const payloads = [Buffer.from([0, 255, 254, 10]), Buffer.alloc(0), Buffer.from('a\0b'), randomBytes(700_000)];
    await Promise.all(
      [...payloads, ...payloads].map((payload, index) => send(message(payload, { id: `${index}`, headers }))),
    );
    for (const received of await inlet.waitForMessages(8)) {
      expect(received.payload.equals(payloads[Number(received.id) % 4])).toBe(true);
      expect(received).toMatchObject({ subject: 'sensors/room-1' });
      expect(received.headers).toEqual(headers);
    }
  });

  test('rejects what the service or the queue finds too large, and sends the rest of its batch', async () => {
    const queue = await createQueue(undefined, { MaximumMessageSize: '2048' });
    const { send } = await running({ sender: queue.options });
    const payloads = ['a', 'x'.repeat(3000), 'x'.repeat(2 ** 20), 'b'];
    const results = await Promise.allSettled(payloads.map((payload) => send(message(payload))));
    expect(results.map(({ reason }) => reason?.code)).toEqual([
      undefined,
      'INVALID_PAYLOAD',
      'PAYLOAD_TOO_LARGE',
      undefined,
    ]);
    expect(new Set((await queue.take()).map(({ Body }) => Body))).toEqual(new Set(['a', 'b']));
  });

  test('keeps each subject of a FIFO queue in order, and a retry is no duplicate', async () => {
    const queue = await createQueue(`${randomUUID()}.fifo`);
    const { send } = await running({ sender: queue.options });
    const sent = Array.from({ length: 45 }, (_, index) =>
      message(`${index}`, { id: 'reused', subject: `é ${index % 3}` }),
    );
    await Promise.all([...sent, sent[0]].map((each) => send(each)));
    expect(await queue.counts()).toBe('45,0,0');
    const { inlet } = await start({ receiver: { ...queue.options, ...QUICK_POLL } });
    // One poll at a time: moto takes no lock on a group, and can hand it to two polls that overlap. SQS does not.
    inlet.window = 10;
    const bySubject = (messages) =>
      messages.map(({ subject, payload }) => [subject, `${payload}`]).sort(([a], [b]) => a.localeCompare(b));
    expect(bySubject(await inlet.waitForMessages(45))).toEqual(bySubject(sent));
  });

  test('finds a queue by its name once it exists, and delays messages', async () => {
    const queue_name = randomUUID();
    const endpoint = `http://127.0.0.1:${moto.port}`;
    const parts = await start({ sender: { ...DUMMY_LOGIN, ...QUICK_RETRY, endpoint, queue_name, delay_seconds: 600 } });
    await parts.downWith(/does not exist/);
    await expect(parts.send(message('early'))).rejects.toBeInstanceOf(OutageError);
    const queue = await createQueue(queue_name);
    await (await parts.up()).send(message('x'));
    expect(await queue.counts()).toBe('0,0,1');
  });
});

describe('receiver', () => {
  test('keeps a message hidden for as long as its delivery takes, and deletes it only then', async () => {
    const queue = await createQueue();
    const MessageAttributes = {
      n: { DataType: 'Number', StringValue: '7' },
      b: { DataType: 'Binary', BinaryValue: Buffer.from([255]) },
    };
    const { MessageId } = await queue.put('slow', { MessageAttributes });
    const { inlet } = await running({
      receiver: { ...queue.options, ...QUICK_POLL, visibility_timeout: 3 },
      holding: true,
    });
    const [received] = await inlet.waitForMessages(1);
    expect(received).toMatchObject({ id: MessageId, subject: queue.name, headers: { n: '7', b: '/w==' } });
    expect(await queue.take(4)).toEqual([]);
    expect(inlet.messages).toHaveLength(1);
    expect(await queue.counts()).toBe('0,1,0');
    inlet.held[0].resolve();
    await waitFor(async () => (await queue.counts()) === '0,0,0');
  });

  test('lets it come again without auto_extend', async () => {
    const queue = await createQueue();
    await queue.put('slow');
    const receiver = { ...queue.options, ...QUICK_POLL, visibility_timeout: 1, auto_extend: false };
    const { inlet } = await running({ receiver, holding: true });
    expect(await inlet.waitForMessages(2)).toHaveLength(2);
  });

  test('on stopping, deletes what is delivered and shows the rest at once', async () => {
    const queue = await createQueue();
    await queue.put('a');
    await queue.put('b');
    const { inlet, stop } = await running({
      receiver: { ...queue.options, ...QUICK_POLL, visibility_timeout: 2 },
      holding: true,
    });
    await inlet.waitForMessages(2);
    const stopped = stop();
    inlet.held[0].resolve();
    inlet.held[1].reject(new OutageError('stopping'));
    await stopped;
    await waitFor(async () => (await queue.counts()) === '1,0,0');
  });

  test('deletes after an outage what was delivered during it', async () => {
    const [queue, proxy] = [await createQueue(), await TcpProxy.start(moto.port)];
    cleanUp(() => proxy.close());
    await queue.put('a');
    const receiver = {
      ...queue.options,
      ...QUICK_POLL,
      endpoint: `http://127.0.0.1:${proxy.port}`,
      visibility_timeout: 600,
    };
    const { inlet, downWith } = await running({ receiver, holding: true });
    await inlet.waitForMessages(1);
    proxy.cut();
    await downWith(/./);
    inlet.held[0].resolve();
    proxy.restore();
    await waitFor(async () => (await queue.counts()) === '0,0,0');
    expect(inlet.messages).toHaveLength(1);
  });
});

describe('contract', () => {
  const serverPort = () => moto.port;
  const through = (port: number) => ({ endpoint: `http://127.0.0.1:${port}`, timeout: '3s', init_timeout: '3s' });
  senderContract({
    serverPort,
    ordered: false,
    async open(port, name) {
      const queue = await createQueue(name, { VisibilityTimeout: '600' });
      const options = { ...queue.options, ...QUICK_RETRY, ...through(port) };
      const payloads: Buffer[] = [];
      const received = async () => {
        for (const taken of await queue.take()) payloads.push(decode(taken, name, false).payload);
        return payloads;
      };
      return { config: { senders: [{ id: 'out', transport: 'sqs', options }] }, address: name, received };
    },
  });
  receiverContract({
    serverPort,
    ordered: false,
    async open(port, name) {
      const queue = await createQueue(name);
      const options = { ...queue.options, ...QUICK_POLL, ...through(port), visibility_timeout: 2 };
      // SQS holds neither bytes nor an empty body, so a producer has to use the sender's encoding.
      const { send } = await running({ sender: queue.options });
      const publish = (payloads: Buffer[]) => Promise.all(payloads.map((payload) => send(message(payload))));
      return { config: { receivers: [{ id: 'in', transport: 'sqs', options }] }, publish };
    },
  });
});

test('the example forwards readings and takes commands', async () => {
  const [readings, commands] = [await createQueue('readings'), await createQueue('commands')];
  const env = {
    AWS_REGION: DUMMY_LOGIN.region,
    AWS_PROFILE: '',
    AWS_ACCESS_KEY_ID: 'testing',
    AWS_SECRET_ACCESS_KEY: 'testing',
  };
  const { gateway, device, publishReading } = await runExample('sqs', `http://127.0.0.1:${moto.port}`, env);
  await publishReading();
  expect(await readings.take(20)).toMatchObject([{ Body: READING }]);
  await commands.put('on', { MessageAttributes: { device: { DataType: 'String', StringValue: 'pump' } } });
  await device.waitForMessages(1);
  expect(device.payloads()).toEqual(['on']);
  expect(gateway.stderr).toBe('');
});
