import { setMaxListeners } from 'node:events';
import { ReceiveMessageCommand } from '@aws-sdk/client-sqs';
import type { Inlet, Pending, Receiver } from '../../core/contracts.ts';
import { deferred, settledOrAborted } from '../../core/waiting.ts';
import type { PartContext } from '../connector.ts';
import { Feed } from '../feed.ts';
import { backoffOf } from '../reconnect.ts';
import { type Attempt, Redialer } from '../redialer.ts';
import { decode } from './decode.ts';
import { Leases } from './leases.ts';
import { MAX_BATCH_ENTRIES } from './limits.ts';
import { openQueue, type SqsQueue } from './queue.ts';
import { queueName } from './queue-name.ts';
import type { SqsReceiverOptions } from './spec.ts';

const MAX_POLLS = 16;
/** Enough for every poll and its deletes. More would only add to the bill for keeping them hidden in an outage. */
const MAX_HELD = 2 * MAX_POLLS * MAX_BATCH_ENTRIES;
/** Answers larger than this keep a link busy one at a time, and many at once would fill a small box. */
const LARGE_ANSWER_BYTES = 1 << 20;

interface OpenQueue {
  readonly queue: SqsQueue;
  readonly attempt: Attempt;
  /** Ends the polls alone, so that deletes can follow. */
  readonly polling: AbortController;
  polls: number;
  /** How many messages the polls under way may bring. */
  asked: number;
  /** One long poll watches a quiet queue. More join while the answers come back full. */
  wantedPolls: number;
  /** Until the latest large answer has been read. */
  reading?: Pending;
}

export class SqsReceiver implements Receiver {
  readonly #options: SqsReceiverOptions;
  readonly #context: PartContext;
  readonly #leases: Leases;
  readonly #redialer: Redialer<OpenQueue>;
  #inlet!: Inlet;
  #feed!: Feed<string>;

  constructor(options: SqsReceiverOptions, context: PartContext) {
    this.#options = options;
    this.#context = context;
    this.#leases = new Leases(options, context.log, () => this.#fill());
    const backoff = backoffOf({
      reconnect_delay: options.poll_backoff_initial,
      reconnect_max_delay: options.poll_backoff_max,
      reconnect_multiplier: options.poll_backoff_multiplier,
    });
    const timing = { backoff, connectTimeout: options.init_timeout };
    this.#redialer = new Redialer(context.link, timing, (attempt) => this.#open(attempt));
  }

  start(inlet: Inlet): void {
    this.#inlet = inlet;
    this.#feed = new Feed(inlet, {
      accept: (handle) => this.#leases.accept(handle),
      refuse: (handle) => this.#leases.release([handle]),
    });
    this.#context.link.watch(() => this.#fill());
    this.#redialer.start();
  }

  async stop(deadline: AbortSignal): Promise<void> {
    this.#redialer.stopRedialing();
    this.#redialer.current?.polling.abort();
    this.#leases.release(this.#feed.close());
    await settledOrAborted(this.#feed.idle(), deadline);
    await settledOrAborted(this.#leases.close(), deadline);
    await this.#redialer.stop(deadline);
  }

  async #open(attempt: Attempt): Promise<OpenQueue> {
    const queue = await openQueue(this.#options, this.#context, attempt);
    const polling = new AbortController();
    setMaxListeners(0, polling.signal);
    attempt.onEnd(() => polling.abort());
    await this.#leases.use(queue, attempt);
    const connection = { queue, attempt, polling, polls: 0, asked: 0, wantedPolls: 1 };
    // A poll that does not wait proves the login and the queue.
    const count = this.#room(connection);
    if (count > 0) await this.#poll(connection, count, 0);
    return connection;
  }

  #room({ asked }: OpenQueue): number {
    if (this.#feed.blocked) return 0;
    const window = Math.min(this.#inlet.window, MAX_HELD);
    return Math.min(this.#options.max_messages, window - this.#leases.size - asked);
  }

  #fill(): void {
    const connection = this.#redialer.current;
    while (connection && !connection.polling.signal.aborted && connection.polls < connection.wantedPolls) {
      const count = this.#room(connection);
      if (count < (connection.polls === 0 ? 1 : this.#options.max_messages)) return;
      this.#poll(connection, count, this.#options.wait_time_seconds).then(
        () => this.#fill(),
        (error) => connection.polling.signal.aborted || connection.attempt.fail(error),
      );
    }
  }

  async #poll(connection: OpenQueue, count: number, seconds: number): Promise<void> {
    const { queue, polling } = connection;
    connection.polls++;
    connection.asked += count;
    const command = new ReceiveMessageCommand({
      QueueUrl: queue.url,
      MaxNumberOfMessages: count,
      WaitTimeSeconds: seconds,
      VisibilityTimeout: this.#options.visibility_timeout,
      MessageAttributeNames: ['All'],
      MessageSystemAttributeNames: ['MessageGroupId'],
    });
    const read = deferred();
    let turn: Pending;
    command.middlewareStack.add(
      (next) => async (args) => {
        const result = await next(args);
        const { headers } = result.response as { headers: Record<string, string> };
        if (Number(headers['content-length']) > LARGE_ANSWER_BYTES) {
          // The SDK may try again, and must not then queue behind itself.
          turn ??= this.#takeTurn(connection, read.promise);
          await turn;
        }
        return result;
      },
      // Between the arrival of the head and the reading of the body.
      { step: 'deserialize', priority: 'low' },
    );
    const { Messages = [] } = await queue.call(seconds * 1000 + this.#options.timeout, (sqs) =>
      sqs.send(command, { abortSignal: polling.signal }),
    );
    connection.polls--;
    connection.asked -= count;
    const bytes = Messages.reduce((total, { Body = '' }) => total + Body.length, 0);
    const change = Messages.length === count && bytes < LARGE_ANSWER_BYTES ? 1 : -1;
    connection.wantedPolls = Math.min(MAX_POLLS, Math.max(1, connection.wantedPolls + change));
    for (const received of Messages) {
      const handle = received.ReceiptHandle as string;
      this.#leases.hold(handle);
      this.#feed.push(handle, decode(received, queueName(this.#options), this.#options.sns_unwrap));
    }
    read.resolve();
  }

  /** When messages turn large, every poll under way may bring 10 MiB. Those answers wait on the network for room. */
  async #takeTurn(connection: OpenQueue, read: Promise<void>): Promise<void> {
    const before = connection.reading;
    connection.reading = read;
    await before;
    while (this.#feed.blocked) await this.#inlet.room();
  }
}
