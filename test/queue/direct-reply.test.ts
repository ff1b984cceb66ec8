import { randomBytes } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import type { GatewayProcess } from '../support/gateway.ts';
import { connect10, connect091, startQueues, waitForCount } from './clients.ts';

const REPLY_TO = 'amq.rabbitmq.reply-to';
let gateway: GatewayProcess;

beforeAll(async () => {
  gateway = await startQueues();
  return () => gateway.kill();
});

test('each requester gets its own replies, whole and with their properties, and none is stored', async () => {
  const server = (await connect091(gateway)).channel;
  const confirmed = [];
  await server.consume('rpc', (request) => {
    const { replyTo, correlationId, headers } = request.properties;
    confirmed.push(server.put(replyTo, request.content, { correlationId, headers }));
    server.ack(request);
  });
  await Promise.all(
    ['first', 'second'].map(async (name) => {
      const { channel } = await connect091(gateway);
      const replies = await channel.collect(REPLY_TO, { noAck: true });
      const requests = [0, 10, 10, 300_000, 20].map((bytes, n) => [
        `${name} ${n}`,
        n % 2 ? { n } : {},
        randomBytes(bytes),
      ]);
      for (const [correlationId, headers, body] of requests) {
        channel.put('rpc', body, { replyTo: REPLY_TO, correlationId, headers, appId: 'after reply_to' });
      }
      await waitForCount(replies, requests.length);
      expect(
        replies.map(({ properties, content }) => [
          properties.correlationId,
          properties.headers.n,
          content.toString('hex'),
        ]),
      ).toEqual(requests.map(([id, headers, body]) => [id, headers.n, body.toString('hex')]));
    }),
  );
  expect(await Promise.all(confirmed)).toHaveLength(10);
  expect((await gateway.adminJson('/queues')).queues.map(({ name }) => name)).toEqual(['rpc']);
});

test('a responder can tell that its requester has gone, and a late reply is dropped', async () => {
  const server = await connect091(gateway);
  const requests = await server.channel.collect('late', { noAck: true });
  const { channel } = await connect091(gateway);
  await channel.collect(REPLY_TO, { noAck: true, consumerTag: 'replies' });
  await channel.put('late', 'question', { replyTo: REPLY_TO });
  const { replyTo } = (await waitForCount(requests, 1))[0].properties;
  expect((await server.channel.checkQueue(replyTo)).consumerCount).toBe(1);
  await channel.cancel('replies');
  expect(await server.channel.put(replyTo, 'answer')).toBe(true);
  await expect(server.channel.checkQueue(replyTo)).rejects.toThrow('404');
});

test('misuse, and any other reserved name, is refused with its cause', async () => {
  const { open } = await connect091(gateway);
  await expect((await open()).collect(REPLY_TO)).rejects.toThrow('must set no-ack');
  await expect((await open()).get(REPLY_TO)).rejects.toThrow('is reserved');
  await expect((await open()).assertQueue('amq.mine')).rejects.toThrow('is reserved');
  const early = await open();
  early.sendToQueue('rpc', Buffer.from('x'), { replyTo: REPLY_TO });
  expect((await early.failed).message).toContain('before asking for replies');
  expect((await (await connect10(gateway)).receiver(REPLY_TO).refused).description).toContain('is reserved');
});
