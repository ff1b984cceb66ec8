import { expect, onTestFinished, test, vi } from 'vitest';
import { BatchLimit } from '../../src/connectors/batch-limit.ts';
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
  const batcher = new SqsBatcher(queue, options, new Attempt(), new BatchLimit(1 << 20));
  const sent = Array.from({ length: 190 }, (_, n) => batcher.send(message(`${n}`)));

  const underWay: number[] = [];
  while (underWay.length < 5) {
    underWay.push(await waitFor(() => answers.length));
    for (const answer of answers.splice(0)) answer();
  }
  expect(underWay).toEqual([1, 2, 4, 6, 6]);
  await Promise.all(sent);
});

test('after a batch has timed out, the next connection sends smaller ones', async () => {
  const options = spec.sender.options.parse({ queue_name: 'q', timeout: '100ms' });
  const limit = new BatchLimit(1 << 20);
  const firstBatchSize = async () => {
    const attempt = new Attempt();
    let size = 0;
    const sendMessageBatch = async ({ Entries }) => {
      size = Entries.length;
      throw await attempt.ended;
    };
    const queue = { url: 'q', call: (_timeout, request) => request({ sendMessageBatch }) };
    const batcher = new SqsBatcher(queue, options, attempt, limit);
    await Promise.allSettled(Array.from({ length: 10 }, () => batcher.send(message('1'))));
    await new Promise(setImmediate);
    return size;
  };
  vi.useFakeTimers({ toFake: ['setTimeout', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const sizes: number[] = [];
  while (sizes.length < 3) {
    const size = firstBatchSize();
    await new Promise(setImmediate);
    vi.advanceTimersByTime(100);
    sizes.push(await size);
  }
  expect(sizes).toEqual([10, 2, 1]);
});
