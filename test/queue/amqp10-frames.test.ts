import fc from 'fast-check';
import rhea from 'rhea';
import frames from 'rhea/lib/frames.js';
import terminus from 'rhea/lib/terminus.js';
import { beforeAll, expect, test } from 'vitest';
import type { GatewayProcess } from '../support/gateway.ts';
import { connect10, connectRaw, mutate, startQueues, waitForCount, waitForDepth } from './clients.ts';

let gateway: GatewayProcess;

beforeAll(async () => {
  gateway = await startQueues();
  return () => gateway.kill();
});

const frame = (name: string, fields: object, payload?: Buffer, channel = 0): Buffer =>
  frames.write_frame(frames.amqp_frame(channel, frames[name](fields), payload));
const begin = (channel = 0) =>
  frame('begin', { next_outgoing_id: 0, incoming_window: 100, outgoing_window: 100 }, undefined, channel);
const OPENING = [Buffer.from('AMQP\0\x01\0\0'), frame('open', { container_id: 'raw' }), begin()];
const publisher = (address: string, handle = 0) =>
  frame('attach', {
    name: `p${handle}`,
    handle,
    role: false,
    initial_delivery_count: 0,
    target: terminus.target({ address }).described(),
  });
const consumer = (address: string) => [
  frame('attach', {
    name: 'c',
    handle: 1,
    role: true,
    source: terminus.source({ address }).described(),
    properties: { 'consumer-group': 'g' },
  }),
  frame('flow', {
    next_incoming_id: 0,
    incoming_window: 100,
    next_outgoing_id: 0,
    outgoing_window: 100,
    handle: 1,
    delivery_count: 0,
    link_credit: 5,
  }),
];
const transfer = (id: number, payload: Buffer, fields: object = {}) =>
  frame('transfer', { handle: 0, delivery_id: id, delivery_tag: Buffer.of(id), message_format: 0, ...fields }, payload);
const acceptAll = frame('disposition', {
  role: true,
  first: 0,
  last: 0xffff_ffff,
  settled: true,
  state: rhea.message.accepted().described(),
});
/** An array that announces four billion nulls. */
const ENDLESS_ARRAY = Buffer.from('f000000005ffffffff40', 'hex');

async function opened(...more: Buffer[]) {
  const client = await connectRaw(gateway.port('amqp10'));
  client.socket.write(Buffer.concat([...OPENING, ...more]));
  return client;
}

test('what rhea would print about a client reaches neither the console nor the journal', async () => {
  const unknown = rhea.types.wrap_described([], 0x99);
  const session = { next_incoming_id: 0, incoming_window: 100, next_outgoing_id: 0, outgoing_window: 100 };
  const text = (body: string) => rhea.message.encode({ body });
  const client = await opened(publisher('quiet'), ...consumer('quiet'));
  await client.until('quiet');
  client.socket.write(transfer(0, text('first of two')));
  expect(await client.until('first of two')).toBe(true);
  client.socket.write(
    Buffer.concat([
      frame('disposition', { role: true, first: 0, state: unknown }),
      frame('flow', { ...session, handle: 0, delivery_count: 1, link_credit: 5, drain: true }),
      frame('attach', { name: 'odd', handle: 2, role: true, source: unknown, target: unknown }),
      transfer(1, text('second of two')),
    ]),
  );
  expect(await client.until('second of two')).toBe(true);
  expect(gateway.stderr).toBe('');
});

test('another protocol is answered with the header of this one', async () => {
  const client = await connectRaw(gateway.port('amqp10'));
  client.socket.write('AMQP\0\0\x09\x01');
  await client.closed;
  expect(client.received().toString()).toBe('AMQP\x03\x01\0\0');
});

test.each([
  ['an oversized frame', 'must have from 8 to 65536', [Buffer.from('7fffffff02000000', 'hex')]],
  [
    'an endless array',
    'more values than it holds',
    [Buffer.concat([Buffer.from('0000001202000000', 'hex'), ENDLESS_ARRAY])],
  ],
  ['a second protocol header', 'must have from 8 to 65536', [OPENING[0]]],
  ['a transfer on no link', 'no credit', [transfer(0, Buffer.of(0x40))]],
  [
    'too many half-sent messages',
    'at most 16 messages',
    Array.from({ length: 17 }, (_, handle) => [
      publisher('a', handle),
      transfer(handle, Buffer.of(0), { handle, more: true }),
    ]).flat(),
  ],
  ['too many sessions', 'at most 64 sessions', Array.from({ length: 64 }, (_, n) => begin(n + 1))],
  ['too many links', 'at most 512 links', Array.from({ length: 513 }, (_, n) => publisher('a', n))],
])('%s closes the connection', async (_what, reply, more) => {
  const client = await opened(...more);
  await client.closed;
  expect(client.received().toString('latin1')).toContain(reply);
});

test('a transaction coordinator is refused', async () => {
  const target = rhea.types.wrap_described([], 0x30);
  const client = await opened(frame('attach', { name: 't', handle: 0, role: false, target }));
  expect(await client.until('amqp:not-implemented')).toBe(true);
});

test.each([
  ['a list of the wrong size', Buffer.from('005377c0090140', 'hex')],
  ['an endless array', Buffer.concat([Buffer.from('005377', 'hex'), ENDLESS_ARRAY])],
])('a message that holds %s is rejected, and reaches no consumer', async (_what, message) => {
  expect(await (await connect10(gateway)).sender('broken').put(message)).toBe('amqp:decode-error');
});

test('an aborted delivery is not stored', async () => {
  const message = (body: string) => rhea.message.encode({ body });
  await opened(
    publisher('aborted'),
    transfer(0, message('given up'), { more: true }),
    transfer(0, Buffer.alloc(0), { aborted: true }),
    transfer(1, message('whole')),
  );
  const { received } = (await connect10(gateway)).receiver('aborted');
  expect((await waitForCount(received, 1))[0].message.body).toBe('whole');
});

test('a disposition may name the widest range', async () => {
  const client = await opened(
    publisher('range'),
    transfer(0, rhea.message.encode({ body: 'wide' })),
    ...consumer('range'),
  );
  await client.until('wide');
  client.socket.write(acceptAll);
  await waitForDepth(gateway, 'range', 0);
});

test('damaged conversations cost only their own connection', async () => {
  const bystander = await connect10(gateway);
  const message = rhea.message.encode({
    body: { a: [1, 'b'] },
    application_properties: { n: 1 },
    subject: 's',
    ttl: 9000,
  });
  const conversation = [
    publisher('fuzz'),
    transfer(0, message),
    transfer(1, message.subarray(0, 9), { more: true }),
    transfer(1, message.subarray(9)),
    ...consumer('fuzz'),
    acceptAll,
    frame('detach', { handle: 0, closed: true }),
    frame('end', {}),
    frame('close', {}),
  ];
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });
  const damaged = edits.map((list) => mutate(Buffer.concat([...OPENING.slice(1), ...conversation]), list));
  const shuffled = fc.shuffledSubarray(conversation).map((list) => Buffer.concat([...OPENING.slice(1), ...list]));
  const survives = async (bytes: Buffer) => {
    const client = await connectRaw(gateway.port('amqp10'));
    client.socket.write(OPENING[0]);
    client.socket.write(bytes);
    await client.until('AMQP');
    client.socket.end();
    await client.closed;
  };
  await fc.assert(fc.asyncProperty(fc.oneof(damaged, damaged, shuffled), survives), {
    seed: 10,
    numRuns: 400,
    endOnFailure: true,
  });
  expect(await bystander.sender('fuzz').put({ body: 'still here' })).toBe('accepted');
  expect([gateway.stderr, gateway.logs.filter(({ level }) => level === 'error' || level === 'fatal')]).toEqual([
    '',
    [],
  ]);
});
