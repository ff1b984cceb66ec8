import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { wallNow } from '../../core/wall-clock.ts';
import type { Reply } from '../../http/endpoint.ts';

const CHUNK_LENGTH = 32 * 1024;

async function* chunks(head: string, items: Iterable<unknown>): AsyncGenerator<string> {
  let [chunk, comma] = [head, ''];
  for (const item of items) {
    chunk += comma + JSON.stringify(item);
    comma = ',';
    if (chunk.length < CHUNK_LENGTH) continue;
    yield chunk;
    chunk = '';
    await nextTurn();
  }
  yield `${chunk}]}\n`;
}

/** `{...fields, now, topics}`, made as the client reads it. Megabytes in one piece would hold up messages, and fill memory. */
export function replyWithTopics(fields: object, topics: Iterable<unknown>): Reply {
  const head = JSON.stringify({ ...fields, now: wallNow(), topics: [] }).slice(0, -']}'.length);
  return {
    headers: { 'Content-Type': 'application/json', 'Cache-Control': 'no-store' },
    body: Readable.from(chunks(head, topics), { highWaterMark: 1 }),
  };
}
