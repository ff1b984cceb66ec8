// Against a stand-in for Pulsar's WebSocket API, since a real broker takes minutes to start.
import { once } from 'node:events';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Receiver, Sender, WebSocketServer } from 'ws';
import { FrameClipper } from '../../src/connectors/pulsar/frame-clipper.ts';
import { fromFrame, toFrame } from '../../src/connectors/pulsar/frames.ts';
import { connector } from '../../src/connectors/pulsar/index.ts';
import { spec } from '../../src/connectors/pulsar/spec.ts';
import { parseTopic } from '../../src/connectors/pulsar/topic.ts';
import { message, startParts } from '../support/connector-parts.ts';
import { cleanUp } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';

test('a message keeps its time', () => {
  const topic = parseTopic('a');
  const frame = JSON.parse(toFrame(message('x', { receivedAt: 1234 }), topic, '1'));
  expect(fromFrame({ ...frame, messageId: 'CAA=' }, topic).receivedAt).toBe(1234);
});

test('a huge message becomes a dead letter, whole or in fragments, and the rest flow on', async () => {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  await once(server, 'listening');
  cleanUp(() => void server.close());
  const acknowledged = [];
  server.on('connection', (socket) => {
    // In the order of Pulsar's ConsumerMessage class.
    const rest = { properties: { a: 'b' }, publishTime: '2026-04-03T08:00:00.000Z', redeliveryCount: 0, key: 'k' };
    const frame = (messageId, bytes) =>
      JSON.stringify({ messageId, payload: Buffer.alloc(bytes, 'x').toString('base64'), ...rest });
    socket.on('message', (data) => acknowledged.push(JSON.parse(String(data)).messageId));
    socket.send(frame('whole', 3e6));
    const pieces = frame('pieces', 3e6).match(/.{1,65536}/g);
    for (const [index, piece] of pieces.entries()) socket.send(piece, { fin: index === pieces.length - 1 });
    socket.send(frame('small', 2));
  });
  const receiver = { server: `ws://127.0.0.1:${server.address().port}`, max_payload_bytes: 10_000 };
  const { inlet } = await startParts(spec, connector, { receiver, topics: [{ topic: 'a' }] });
  await waitFor(() => acknowledged.length === 3);
  expect([acknowledged, inlet.payloads()]).toEqual([['whole', 'pieces', 'small'], ['xx']]);
  expect(inlet.rejected).toEqual(Array(2).fill({ code: 'PAYLOAD_TRUNCATED', bytes: 4096 }));
});

test('however the bytes are cut, small messages pass whole and large ones keep their start', () => {
  const LIMIT = 20_000;
  const messages = fc.array(fc.array(fc.oneof(fc.nat(200), fc.nat(70_000)), { minLength: 1, maxLength: 3 }), {
    maxLength: 5,
  });
  const check = (fragmented, step) => {
    const wire = fragmented.flatMap((sizes, number) =>
      sizes.flatMap((size, index) => [
        ...Sender.frame(Buffer.alloc(size, number), { opcode: index === 0 ? 2 : 0, fin: index === sizes.length - 1 }),
        ...Sender.frame(Buffer.of(1), { opcode: 10, fin: true }),
      ]),
    );
    const got = [];
    const parser = new Receiver({ maxPayload: LIMIT, allowSynchronousEvents: true }).on('message', (data) =>
      got.push(data),
    );
    const clipper = new FrameClipper(LIMIT, (bytes) => parser.write(bytes));
    const all = Buffer.concat(wire);
    for (let at = 0; at < all.length; at += step) clipper.write(all.subarray(at, at + step));
    expect(got).toHaveLength(fragmented.length);
    for (const [number, sizes] of fragmented.entries()) {
      const size = sizes.reduce((a, b) => a + b);
      expect(got[number].equals(Buffer.alloc(size <= LIMIT ? size : Math.max(got[number].length, 8192), number))).toBe(
        true,
      );
    }
  };
  fc.assert(fc.property(messages, fc.integer({ min: 7, max: 3000 }), check), { seed: 11, numRuns: 60 });
});
