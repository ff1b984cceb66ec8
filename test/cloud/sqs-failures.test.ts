// The failures of the service that moto does not imitate, from a scripted server that speaks its JSON protocol.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { connector } from '../../src/connectors/sqs/index.ts';
import { spec } from '../../src/connectors/sqs/spec.ts';
import { OutageError } from '../../src/core/errors.ts';
import { deferred } from '../../src/core/waiting.ts';
import { message, startParts } from '../support/connector-parts.ts';
import { DUMMY_LOGIN } from '../support/moto.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';

const refusal = (code: string) => ({ __type: `com.amazonaws.sqs#${code}`, message: `refused with ${code}` });
const success = ({ Id, MessageBody }) => ({
  Id,
  MD5OfMessageBody: createHash('md5').update(MessageBody).digest('hex'),
});
const allSucceed = (entries) => ({ Successful: entries.map(success) });

async function serve(answer) {
  const server = createServer(async (request, response) => {
    const reply = await answer(await json(request), request.headers);
    response.statusCode = reply.__type ? 400 : 200;
    response.end(JSON.stringify(reply));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  cleanUp(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/1/q`;
}

async function startSender(onBatch, more = {}) {
  const logins = [];
  const queue_url = await serve(({ Entries }, { authorization }) => {
    logins.push(authorization);
    // The login may do nothing but send.
    return Entries ? onBatch(Entries) : refusal('AccessDeniedException');
  });
  const parts = await startParts(spec, connector, {
    sender: { ...DUMMY_LOGIN, queue_url, reconnect_delay: '20ms', ...more },
  });
  const sendAll = async (payloads: string[], init = (_: string) => ({})) =>
    (await Promise.allSettled(payloads.map((payload) => parts.send(message(payload, init(payload)))))).map(
      ({ reason }) => reason?.code ?? reason?.name ?? 'sent',
    );
  return { ...(await parts.up()), sendAll, logins };
}

test('in a batch that partly fails, each message has its own result', async () => {
  const { sendAll } = await startSender(([good, bad, unlucky]) => ({
    Successful: [success(good)],
    Failed: [
      { Id: unlucky.Id, Code: 'InternalError', SenderFault: false },
      { Id: bad.Id, Code: 'InvalidParameterValue', SenderFault: true },
    ],
  }));
  expect(await sendAll(['a', 'b', 'c', 'left out'])).toEqual(['sent', 'INVALID_PAYLOAD', 'OutageError', 'OutageError']);
});

test('a message that spoils a whole request is found by sending each alone', async () => {
  const { sendAll } = await startSender((entries) =>
    entries.some(({ MessageBody }) => MessageBody === 'bad') ? refusal('InvalidMessageContents') : allSucceed(entries),
  );
  expect(await sendAll(['a', 'bad', 'c'])).toEqual(['sent', 'INVALID_PAYLOAD', 'sent']);
});

test.each(['AccessDeniedException', 'QueueDoesNotExist', 'KmsDisabled', 'InvalidClientTokenId'])(
  '%s is an outage, and sending resumes unaided',
  async (code) => {
    const replies = [refusal(code)];
    const { send, up } = await startSender((entries) => replies.pop() ?? allSucceed(entries));
    await expect(send(message('a'))).rejects.toEqual(new OutageError(`refused with ${code}`));
    await (await up()).send(message('a'));
  },
);

test('batches are full, within 1 MiB, and never overlap in a FIFO group', async () => {
  const busy = new Set();
  const [sizes, overlaps, order] = [[], [], []];
  const onBatch = async (entries) => {
    const groups = new Set(entries.map(({ MessageGroupId }) => MessageGroupId));
    for (const group of groups) if (busy.size === busy.add(group).size) overlaps.push(group);
    sizes.push(entries.length);
    order.push(...entries.map(({ MessageBody }) => MessageBody));
    await new Promise(setImmediate);
    for (const group of groups) busy.delete(group);
    return allSucceed(entries);
  };
  const { sendAll } = await startSender(onBatch, { fifo: true });
  const payloads = Array.from({ length: 60 }, (_, index) => `${'ab'[Math.floor(index / 30)]}${index}`);
  await sendAll(payloads, (payload) => ({ subject: payload[0] }));
  expect(order.toSorted((a, b) => a[0].localeCompare(b[0]))).toEqual(payloads);
  await sendAll(Array.from({ length: 3 }, () => 'x'.repeat(400_000)));
  expect([sizes, overlaps]).toEqual([[10, 10, 10, 10, 10, 10, 2, 1], []]);
});

test('a credentials file signs the requests', async () => {
  const file = join(scratchDir(), 'aws.json');
  writeFileSync(file, JSON.stringify({ credentials: { Password: { Username: 'from-file', Password: 'testing' } } }));
  const login = { access_key_id: undefined, secret_access_key: undefined, credentials_uri: `file://${file}` };
  const { logins } = await startSender(allSucceed, login);
  expect(logins[0]).toMatch(/Credential=from-file\/\d+\/us-east-1\/sqs/);
});

test('when messages turn large under many polls, one answer is read until the routes have room', async () => {
  const [full, extended, polls] = [deferred(), [], []];
  let count = 0;
  const messages = (Body: string) => {
    const MD5OfBody = createHash('md5').update(Body).digest('hex');
    return { Messages: Array.from({ length: 10 }, () => ({ ReceiptHandle: String(count++), Body, MD5OfBody })) };
  };
  const queue_url = await serve(({ Entries }) => {
    if (Entries?.[0].VisibilityTimeout) extended.push(...Entries.map(({ ReceiptHandle }) => ReceiptHandle));
    if (Entries) return {};
    return count < 50 ? messages('small') : new Promise((resolve) => polls.push(resolve));
  });
  const { inlet } = await startParts(spec, connector, {
    receiver: { ...DUMMY_LOGIN, queue_url, visibility_timeout: 1 },
  });
  await waitFor(() => polls.length >= 3 && inlet.messages.length === 50);
  extended.length = 0;
  inlet.full = full;
  for (const answer of polls.splice(0, 3)) answer(messages('x'.repeat(200_000)));
  await waitFor(() => extended.length >= 30);
  expect(new Set(extended).size).toBe(10);
  inlet.full = undefined;
  full.resolve();
  await inlet.waitForMessages(80);
});
