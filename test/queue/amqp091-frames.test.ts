import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { defs, framing } from '../../src/queue/amqp091/codec.ts';
import type { GatewayProcess } from '../support/gateway.ts';
import { waitFor } from '../support/wait.ts';
import { connect091, connectRaw, mutate, startQueues } from './clients.ts';

let gateway: GatewayProcess;

beforeAll(async () => {
  gateway = await startQueues();
  return () => gateway.kill();
});

const method = (name: string, channel: number, fields: object = {}) => defs.encodeMethod(defs[name], channel, fields);
const idOf = (name: string) => Buffer.from(Uint32Array.of(defs[name]).buffer).reverse();

function frame(type: number, channel: number, payload: Buffer, size = payload.length) {
  const head = Buffer.from([type, channel >> 8, channel, 0, 0, 0, 0]);
  head.writeUInt32BE(size, 3);
  return Buffer.concat([head, payload, Buffer.of(0xce)]);
}

const START_OK = method('ConnectionStartOk', 0, { clientProperties: {}, response: Buffer.from('\0guest\0guest') });
const opening = (heartbeat = 0) => [
  method('ConnectionTuneOk', 0, { frameMax: 4096, heartbeat }),
  method('ConnectionOpen', 0),
  method('ChannelOpen', 1),
];
const publish = (queue: string) => method('BasicPublish', 1, { routingKey: queue });
const header = (size: number) =>
  defs.encodeProperties(defs.BasicProperties, 1, size, { contentType: 'a/b', headers: { list: [1, { deep: 'x' }] } });
const body = (text: string) => frame(3, 1, Buffer.from(text));

async function loggedIn() {
  const client = await connectRaw(gateway.port('amqp091'));
  client.socket.write(Buffer.concat([Buffer.from(framing.PROTOCOL_HEADER), START_OK]));
  await client.until(idOf('ConnectionTune'));
  return client;
}

test('another protocol is answered with the header of this one', async () => {
  const client = await connectRaw(gateway.port('amqp091'));
  client.socket.write('AMQP\x03\x01\x00\x00');
  await client.closed;
  expect(client.received().toString()).toBe(framing.PROTOCOL_HEADER);
});

test('a channel cannot be opened without logging in', async () => {
  const client = await connectRaw(gateway.port('amqp091'));
  client.socket.write(Buffer.concat([Buffer.from(framing.PROTOCOL_HEADER), ...opening()]));
  await client.closed;
  expect(client.received().includes('COMMAND_INVALID')).toBe(true);
});

test.each([
  ['a frame past the agreed size', 'FRAME_ERROR', [frame(3, 1, Buffer.alloc(0), 0xffff_ffff)]],
  ['a bad end byte', 'FRAME_ERROR', [mutate(method('BasicQos', 1), [[18, 0]])]],
  ['an unknown method', 'FRAME_ERROR', [frame(1, 1, Buffer.of(9, 9, 9, 9))]],
  ['a property of the wrong length', 'FRAME_ERROR', [publish('a'), mutate(header(1), [[28, 200]])]],
  ['a body with no header', 'UNEXPECTED_FRAME', [publish('a'), body('x')]],
  ['a method inside a message', 'UNEXPECTED_FRAME', [publish('a'), header(5), publish('a')]],
  ['a body longer than its header says', 'FRAME_ERROR', [publish('a'), header(3), body('ab'), body('cd')]],
  ['a channel that is not open', 'CHANNEL_ERROR', [method('BasicQos', 7)]],
  ['a channel opened twice', 'CHANNEL_ERROR', [method('ChannelOpen', 1)]],
  ['too many channels', 'NOT_ALLOWED', Array.from({ length: 256 }, (_, n) => method('ChannelOpen', n + 2))],
  ['a transaction', 'NOT_IMPLEMENTED', [method('TxSelect', 1)]],
])('%s closes the connection with %s', async (_what, reply, frames) => {
  const client = await loggedIn();
  client.socket.write(Buffer.concat([...opening(), ...frames]));
  await client.closed;
  expect(client.received().toString('latin1')).toContain(reply);
});

test('frames may arrive a byte at a time', async () => {
  const { socket } = await loggedIn();
  for (const byte of Buffer.concat([...opening(), publish('trickle'), header(4), body('ab'), body('cd')])) {
    await new Promise((resolve) => socket.write(Buffer.of(byte), resolve));
  }
  // The queue's depth counts a message at once, but consumers see it only after its flush.
  const { channel } = await connect091(gateway);
  expect((await waitFor(() => channel.get('trickle'))).content.toString()).toBe('abcd');
});

test('a silent client gets heartbeats, and is then closed', async () => {
  const client = await loggedIn();
  client.socket.write(Buffer.concat(opening(1)));
  await client.closed;
  expect(client.received().includes(framing.HEARTBEAT_BUF)).toBe(true);
  expect(client.received().includes('no heartbeat for 2 s')).toBe(true);
});

test('damaged conversations cost only their own connection', async () => {
  const bystander = (await connect091(gateway)).channel;
  const conversation = [
    ...opening(),
    method('ConfirmSelect', 1),
    method('QueueDeclare', 1, { queue: 'fuzz', arguments: { a: [1, 'b'] } }),
    method('BasicQos', 1, { prefetchCount: 2 }),
    publish('fuzz'),
    header(4),
    body('ab'),
    body('cd'),
    method('BasicGet', 1, { queue: 'fuzz' }),
    method('BasicConsume', 1, { queue: 'fuzz', arguments: { 'x-consumer-group': 'g' } }),
    method('BasicNack', 1, { deliveryTag: 1, requeue: true }),
    method('ChannelClose', 1, { replyCode: 200, classId: 0, methodId: 0 }),
  ];
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });
  const shuffled = fc.shuffledSubarray(conversation).map((frames) => Buffer.concat([...opening(), ...frames]));
  const damaged = edits.map((list) => mutate(Buffer.concat(conversation), list));
  const noise = fc
    .tuple(fc.constantFrom(1, 2, 3, 8), fc.constantFrom(...conversation), fc.nat(30), fc.uint8Array({ maxLength: 40 }))
    .map(([type, like, kept, tail]) => frame(type, 1, Buffer.concat([like.subarray(7, 7 + kept), tail])))
    .map((bytes) => Buffer.concat([...opening(), bytes]));
  const survives = async (bytes: Buffer) => {
    const client = await loggedIn();
    client.socket.end(bytes);
    await client.closed;
    await bystander.assertQueue('bystander');
  };
  await fc.assert(fc.asyncProperty(fc.oneof(damaged, damaged, shuffled, noise), survives), {
    seed: 91,
    numRuns: 400,
    endOnFailure: true,
  });
  expect(await bystander.put('bystander', 'still here')).toBe(true);
  expect([gateway.stderr, gateway.logs.filter(({ level }) => level === 'error' || level === 'fatal')]).toEqual([
    '',
    [],
  ]);
});
