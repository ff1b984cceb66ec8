import { expect, test } from 'vitest';
import { Attempt } from '../../src/connectors/redialer.ts';
import { SqsBatcher } from '../../src/connectors/sqs/batcher.ts';
import { spec } from '../../src/connectors/sqs/spec.ts';
import { message } from '../support/connector-parts.ts';
import { waitFor } from '../support/wait.ts';

test('a backlog starts with one request, and each answer allows one more, up to max_requests', async () => {
  const answers: (() => void)[] = [];
  const sendMessageBatch = ({ Entries }) =>
    new Promise((resolve) => answers.push(() => resolve({ Successful: Entries })));
  const queue = { url: 'q', call: (_timeout, request) => request({ sendMessageBatch }) };
  const options = spec.sender.options.parse({ queue_name: 'q', max_requests: 6 });
  const batcher = new SqsBatcher(queue, options, new Attempt());
  const sent = Array.from({ length: 190 }, (_, n) => batcher.send(message(`${n}`)));

  const underWay: number[] = [];
  while (underWay.length < 5) {
    underWay.push(await waitFor(() => answers.length));
    for (const answer of answers.splice(0)) answer();
  }
  expect(underWay).toEqual([1, 2, 4, 6, 6]);
  await Promise.all(sent);
});
