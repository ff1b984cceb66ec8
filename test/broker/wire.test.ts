import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { Writable } from 'node:stream';
import fc from 'fast-check';
import { generate } from 'mqtt-packet';
import { expect, onTestFinished, test } from 'vitest';
import { Message } from '../../src/core/message.ts';
import { idleDescriptor, readInto, writeNow } from '../../src/platform/socket-internals.ts';
import { publishFrame } from '../../src/protocol/mqtt/encoded-packet.ts';
import { FrameTape } from '../../src/protocol/mqtt/frame-tape.ts';
import { Output } from '../../src/protocol/mqtt/output.ts';
import { ownBytes, PacketReader } from '../../src/protocol/mqtt/packet-reader.ts';
import { readPublish } from '../../src/protocol/mqtt/publish-packet.ts';
import { until } from './support.ts';

async function socketPair() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const dialled = connect(server.address().port, '127.0.0.1');
  const [[accepted]] = await Promise.all([once(server, 'connection'), once(dialled, 'connect')]);
  server.close();
  onTestFinished(() => [accepted, dialled].forEach((socket) => void socket.destroy()));
  return { accepted, dialled };
}

test('an accepted socket reads into given buffers, and is written through its descriptor', async () => {
  const { accepted, dialled } = await socketPair();
  const reads = [];
  const next = () => Buffer.alloc(reads.length + 1);
  expect(readInto(accepted, next, (bytes, buffer) => reads.push(buffer.toString('utf8', 0, bytes)))).toBe(true);
  dialled.write('abcdef');
  await until(() => expect(reads).toEqual(['a', 'bc', 'def']));
  expect(writeNow(idleDescriptor(accepted), Buffer.from('hello, and more'), 5)).toBe(5);
  expect(`${await once(dialled, 'data')}`).toBe('hello');
  expect(idleDescriptor(accepted.destroy())).toBe(-1);
});

test('frames of every size arrive whole and in order through a socket that backs up', async () => {
  const { accepted, dialled } = await socketPair();
  const sizes = fc.sample(fc.oneof(fc.nat(300), fc.nat(6000), fc.nat(200_000)), { seed: 4, numRuns: 600 });
  const payloads = sizes.map((size, n) => Buffer.alloc(size, `${n},`));
  const output = new Output(dialled, () => {});
  for (const payload of payloads) {
    const flags = { qos: 0, retain: false, dup: false };
    output.frame(publishFrame(new Message({ subject: 't', payload }), undefined, flags), 0);
  }
  expect(output.full).toBe(true);
  const read = [];
  const reader = new PacketReader({
    limit: () => 1e6,
    packet: (buffer, _, body, end) => read.push(ownBytes(buffer, body + 3, end)),
  });
  reader.listen(accepted, { afterRead: () => true, failed: (error) => read.push(error) });
  await until(() => expect(read).toHaveLength(payloads.length));
  expect(read.findIndex((payload, n) => !payload.equals(payloads[n]))).toBe(-1);
});

test('connections that share a tape each get exactly their own packets, whoever backs up', async () => {
  const tape = new FrameTape();
  const peers = await Promise.all(
    [1, 2, 200].map(async (skipEvery) => {
      const { accepted, dialled } = await socketPair();
      return { skipEvery, accepted, output: new Output(dialled, () => {}), sent: [], read: [] };
    }),
  );
  for (const [n, size] of fc.sample(fc.nat(2000), { seed: 4, numRuns: 8000 }).entries()) {
    const message = { subject: ['t', 'é/漢', 'x'.repeat(120)][n % 3], payload: Buffer.alloc(size, `${n},`) };
    const properties = [undefined, Buffer.alloc(0), Buffer.of(1, 1), undefined][n % 4];
    const frame = publishFrame(message, properties, { qos: 0, retain: false, dup: false });
    const run = tape.append(new Message(message), properties);
    for (const { skipEvery, output, sent } of peers) {
      if (skipEvery > 1 && n % skipEvery === 0) output.acknowledgement(4, n);
      else output.fromTape(run);
      sent.push(skipEvery > 1 && n % skipEvery === 0 ? Buffer.of(0x40, 2, n >> 8, n) : frame.head);
    }
  }
  for (const { accepted, sent, read } of peers) {
    const wanted = Buffer.concat(sent);
    accepted.on('data', (chunk) => read.push(chunk));
    await until(() => expect(accepted.bytesRead).toBe(wanted.length));
    expect(Buffer.concat(read).equals(wanted)).toBe(true);
  }
});

test('topics are read rightly however often they recur, and whichever share a hash', () => {
  const topics = fc.sample(fc.string({ unit: fc.constantFrom('a', 'B', 'é', 'Ã', '©'), maxLength: 6 }), {
    seed: 4,
    numRuns: 5000,
  });
  const read = topics.map((topic) => {
    const bytes = Buffer.of(0x30, 0, 0, Buffer.byteLength(topic), ...Buffer.from(topic));
    return readPublish(bytes, 0, 2, bytes.length, false).topic;
  });
  expect(read).toEqual(topics);
});

test('more topics than are remembered are each read as they were sent, again and again', () => {
  const topics = Array.from({ length: 12_000 }, (_, n) => `${n % 7}/sensors/${'x'.repeat(n % 5)}/${n}`);
  const packets = topics.map((topic) => Buffer.of(0x30, 0, 0, topic.length, ...Buffer.from(topic)));
  for (let round = 0; round < 3; round++) {
    expect(packets.map((bytes) => readPublish(bytes, 0, 2, bytes.length, false).topic)).toEqual(topics);
  }
});

test('a kept message goes on a tape under its own topic, after another has taken its slot', () => {
  const read = (topic) => {
    const bytes = generate({ cmd: 'publish', topic, payload: 'x' });
    const { topic: subject, topicSlot: subjectSlot, payload } = readPublish(bytes, 0, 2, bytes.length, false);
    return { bytes, message: new Message({ subject, subjectSlot, payload }) };
  };
  const all = Array.from({ length: 220_000 }, (_, n) => read(`é/${'x'.repeat(n % 4)}/${n}`));
  const slots = all.map(({ message }) => message.subjectSlot).filter(Boolean);
  expect(new Set(slots).size).toBeLessThan(slots.length);
  const tape = new FrameTape();
  const wrong = all.find(({ bytes, message }) => {
    const { chunk, start, end } = tape.append(message, undefined);
    return !bytes.equals(chunk.subarray(start, end));
  });
  expect(wrong).toBeUndefined();
});

test('only so many answers leave before the event loop has had its turn', async () => {
  const written = [];
  const stream = new Writable({ write: (chunk, _, done) => done(void written.push(chunk)) });
  for (let n = 0; n < 1000; n++) {
    const output = new Output(stream, () => {});
    output.cork();
    output.acknowledgement(4, n);
    output.uncork();
  }
  expect(written.length).toBeLessThanOrEqual(256);
  await until(() => expect(written).toHaveLength(1000));
});

test('packets are the same however the stream is cut, clipped or made to wait', () => {
  const sizes = fc.array(fc.oneof(fc.nat(140), fc.integer({ min: 16_370, max: 16_390 })), { maxLength: 8 });
  const cutting = fc.array(fc.oneof(fc.integer({ min: 1, max: 150 }), fc.constant(20_000)), { minLength: 1 });
  const property = fc.property(sizes, cutting, fc.constantFrom(100, 16_385, 1e6), (lengths, cuts, limit) => {
    const packets = lengths.map((length) =>
      generate({ cmd: 'publish', topic: 't', payload: Buffer.alloc(length, length) }),
    );
    const stream = Buffer.concat(packets);
    const read = [];
    let asked = 0;
    const reader = new PacketReader({
      limit: () => limit,
      packet: (buffer, start, _, end) => read.push(ownBytes(buffer, start, end)),
      clipped: (head) => read.push(head),
      reserve: () => ++asked % 3 === 0,
    });
    for (let at = 0, turn = 0; at < stream.length; at += cuts[turn++ % cuts.length]) {
      reader.read(stream.subarray(at, at + cuts[turn % cuts.length]));
    }
    expect(read.map((packet) => packet.toString('hex'))).toEqual(
      packets.map((packet) => packet.toString('hex', 0, limit)),
    );
  });
  fc.assert(property, { seed: 4, numRuns: 200 });
});
