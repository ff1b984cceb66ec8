import { expect, test } from 'vitest';
import { OutageError } from '../../../src/core/errors.ts';
import { deferred } from '../../../src/core/waiting.ts';
import type { startParts } from '../../support/connector-parts.ts';
import { numbers } from '../../support/uplink.ts';
import { waitFor } from '../../support/wait.ts';
import { MAX_MESSAGE_BYTES, type useRabbitMq } from './broker.ts';

/** What the receivers of both versions share. With a `count` other than 0, the receiver holds its deliveries. */
export function testPrefetch(
  rabbit: ReturnType<typeof useRabbitMq>,
  receive: (queue: string, count: number, more?: object) => ReturnType<typeof startParts>,
) {
  test('keeps to its count, settles in any order, and gives back the rest when it stops', async () => {
    const queue = await rabbit.queue();
    await queue.publish(['a', 'b', 'c', 'd']);
    const { inlet, stop } = await receive(queue.name, 2);
    await inlet.waitForMessages(2);
    expect(await queue.count()).toBe(2);
    inlet.held[1].resolve();
    await inlet.waitForMessages(3);
    const stopped = stop();
    inlet.held[0].resolve();
    inlet.held[2].reject(new OutageError('stopping'));
    await stopped;
    expect(inlet.payloads()).toEqual(['a', 'b', 'c']);
    await waitFor(async () => (await queue.count()) === 2);
    expect([await queue.take(), await queue.take()].map(({ content }) => String(content)).sort()).toEqual(['c', 'd']);
  });

  test('keeps only the start of a message over the limit, and leaves the whole to a dead-letter exchange', async () => {
    const dead = await rabbit.queue();
    const queue = await rabbit.queue({ deadLetterExchange: '', deadLetterRoutingKey: dead.name });
    await queue.publish(['a', Buffer.alloc(MAX_MESSAGE_BYTES), 'b'.repeat(100_000), Buffer.alloc(100_001), 'c']);
    const { inlet } = await receive(queue.name, 0, { max_payload_bytes: 100_000 });
    await inlet.waitForMessages(3);
    expect(inlet.payloads().map(({ length }) => length)).toEqual([1, 100_000, 1]);
    expect(inlet.rejected).toEqual(Array(2).fill({ code: 'PAYLOAD_TRUNCATED', bytes: 4096 }));
    await waitFor(async () => (await dead.count()) === 2);
    expect((await dead.take()).content).toHaveLength(MAX_MESSAGE_BYTES);
  });

  test('asks for fewer while large messages wait for the routes, then for more again, and delivers each once', async () => {
    const queue = await rabbit.queue();
    const { inlet, links } = await receive(queue.name, 0);
    const causes: unknown[] = [];
    links.receiver.watch(() => causes.push(links.receiver.cause));
    const full = deferred();
    inlet.full = full;
    await queue.publish(numbers(20).map((n) => n.padEnd(MAX_MESSAGE_BYTES)));
    await waitFor(async () => causes.length === 2 && (await queue.count()) === 20 - 5);
    inlet.full = undefined;
    full.resolve();
    await queue.publish(numbers(1100, 21));
    await inlet.waitForMessages(1120);
    expect(inlet.payloads().map((text) => text.trim())).toEqual(numbers(1120));
    expect(causes.filter(Boolean)).toEqual([
      expect.stringContaining('for 5 at'),
      expect.stringContaining('for 100 at'),
    ]);
  });
}
