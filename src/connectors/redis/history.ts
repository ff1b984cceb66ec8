import type { Redis } from 'ioredis';
import { describeError } from '../../core/errors.ts';
import { documentIsJson } from '../../core/json-syntax.ts';
import { TIME_FORMS } from '../../core/time.ts';
import { type Endpoint, HttpError, type Reply } from '../../http/endpoint.ts';
import { answerReadings } from '../../readings/answer.ts';
import { choiceIn, countIn, fieldIn, READINGS_QUERY, refuseUnknown, required, timeIn } from '../../readings/query.ts';
import type { RedisSenderConfig } from './config.ts';
import { type ReadPage, redisSeries } from './series.ts';

const DEFAULT_LIMIT = 1000;
const MAX_LIMIT = 10_000;
const MAX_REPLY_BYTES = 4 * 1024 * 1024;
const MAX_QUERIES_AT_ONCE = 8;

const QUERY = {
  subject: 'The exact subject. Required.',
  field: 'With this, the parameters and the answer are those of /api/v1/readings.',
  since: `The earliest time: ${TIME_FORMS}.`,
  until: 'The latest time, in the same forms.',
  order: 'asc (the default) or desc.',
  limit: `At most this many messages: ${DEFAULT_LIMIT} by default, up to ${MAX_LIMIT}.`,
  offset: 'How many messages of the range to skip.',
};

/** A script, so that the reply is cut to size before it is sent. Going by rank makes a far offset as quick as a near one. */
const READ_PAGE = `
local key, since, till = KEYS[1], ARGV[1], ARGV[2]
local descending, offset, limit, bytes = ARGV[3] == 'desc', tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local total = redis.call('zcount', key, since, till)
local first = descending and redis.call('zcount', key, '(' .. till, '+inf') or redis.call('zcount', key, '-inf', '(' .. since)
local last = first + math.min(total, offset + limit) - 1
local page = {}
for rank = first + offset, last, 50 do
  for _, member in ipairs(redis.call(descending and 'zrevrange' or 'zrange', key, rank, math.min(rank + 49, last))) do
    bytes = bytes - #member
    if bytes < 0 and #page > 0 then return {total, page} end
    page[#page + 1] = member
  end
end
return {total, page}`;

/** Members are JSON already, and are passed on as they are so that numbers keep their digits. Others may share the key. */
function asJson(member: Buffer): string {
  const text = member.toString();
  return text.startsWith('{') && documentIsJson(member) ? text : JSON.stringify({ payload: text, encoding: 'text' });
}

/** How many members the range holds, and a page of them. `range` ends with the order, offset and limit. */
async function readPage(redis: () => Redis, key: string, range: (string | number)[]): Promise<[number, Buffer[]]> {
  try {
    return (await redis().callBuffer('eval', [READ_PAGE, 1, key, ...range, MAX_REPLY_BYTES])) as [number, Buffer[]];
  } catch (error) {
    throw new HttpError(503, `Redis: ${describeError(error)}`);
  }
}

async function readHistory(query: URLSearchParams, keyPrefix: string, redis: () => Redis): Promise<Reply> {
  const field = fieldIn(query);
  refuseUnknown(query, field === undefined ? QUERY : READINGS_QUERY);
  const subject = required(query, 'subject');
  const key = keyPrefix + subject;
  if (field !== undefined) {
    const members: ReadPage = async ({ since, end }, offset) =>
      (await readPage(redis, key, [since, end - 1, 'asc', offset, DEFAULT_LIMIT]))[1];
    return answerReadings(query, [redisSeries(subject, field, members)]);
  }
  const order = choiceIn(query, 'order', 'asc', 'desc');
  const offset = countIn(query, 'offset', 0, 2 ** 32) ?? 0;
  const limit = countIn(query, 'limit', 1, MAX_LIMIT) ?? DEFAULT_LIMIT;
  const span = [timeIn(query, 'since') ?? '-inf', timeIn(query, 'until') ?? '+inf'];
  const [total, members] = await readPage(redis, key, [...span, order, offset, limit]);
  const summary = JSON.stringify({ subject, total, offset, has_more: offset + members.length < total });
  return {
    headers: { 'Content-Type': 'application/json' },
    body: `${summary.slice(0, -1)},"messages":[${members.map(asJson).join()}]}`,
  };
}

/** `redis` throws while there is no connection. */
export function historyEndpoint({ declared_id, options }: RedisSenderConfig, redis: () => Redis): Endpoint {
  const { instance = 1, api_key, key_prefix } = options;
  let running = 0;
  return {
    method: 'GET',
    path: `/api/v1/history/${declared_id}${instance > 1 ? `/${instance}` : ''}`,
    access: api_key ? { key: api_key } : 'admin',
    summary: "One subject's messages in a range of time, from Redis.",
    query: QUERY,
    handle({ query }) {
      if (running >= MAX_QUERIES_AT_ONCE)
        throw new HttpError(503, `${MAX_QUERIES_AT_ONCE} history queries are running already`);
      running++;
      return readHistory(query, key_prefix, redis).finally(() => running--);
    },
  };
}
