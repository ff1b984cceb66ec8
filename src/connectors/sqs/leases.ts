import type { Logger } from 'pino';
import { describeError } from '../../core/errors.ts';
import { type ThrottledLog, throttled } from '../../platform/log.ts';
import type { Attempt } from '../redialer.ts';
import { MAX_BATCH_ENTRIES } from './limits.ts';
import type { SqsQueue } from './queue.ts';
import type { SqsReceiverOptions } from './spec.ts';

interface Entry {
  Id: string;
  ReceiptHandle: string;
}

function inBatches(handles: Iterable<string>): Entry[][] {
  const batches: Entry[][] = [];
  let index = 0;
  for (const ReceiptHandle of handles) {
    if (index % MAX_BATCH_ENTRIES === 0) batches.push([]);
    batches.at(-1)?.push({ Id: String(index++), ReceiptHandle });
  }
  return batches;
}

/**
 * The received messages that are not deleted yet, by receipt handle. A handle outlives a connection, so a delete that
 * an outage interrupts is made afterwards.
 */
export class Leases {
  readonly #options: SqsReceiverOptions;
  readonly #warnings: ThrottledLog;
  readonly #onRoom: () => void;
  readonly #held = new Set<string>();
  readonly #delivered = new Set<string>();
  readonly #requests = new Set<Promise<unknown>>();
  #deleting = 0;
  #connection: { queue: SqsQueue; attempt: Attempt } | undefined;
  #extension: NodeJS.Timeout | undefined;

  constructor(options: SqsReceiverOptions, log: Logger, onRoom: () => void) {
    this.#options = options;
    this.#warnings = throttled(log);
    this.#onRoom = onRoom;
  }

  get size(): number {
    return this.#held.size + this.#delivered.size + this.#deleting;
  }

  /** Resolves once the deletes left over from the last connection are made. */
  use(queue: SqsQueue, attempt: Attempt): Promise<void> {
    attempt.onEnd(() => {
      this.#connection = undefined;
    });
    this.#connection = { queue, attempt };
    return this.flushed();
  }

  hold(handle: string): void {
    this.#held.add(handle);
    if (this.#options.auto_extend) this.#extendLater();
  }

  accept(handle: string): void {
    this.#held.delete(handle);
    if (this.#delivered.add(handle).size === 1) setImmediate(() => this.#deleteDelivered());
  }

  /** Makes messages visible again at once. */
  release(handles: string[]): void {
    for (const handle of handles) this.#held.delete(handle);
    this.#setVisibility(handles, 0);
    this.#onRoom();
  }

  async flushed(): Promise<void> {
    this.#deleteDelivered();
    await Promise.all(this.#requests);
  }

  /** Gives back whatever is still held. */
  close(): Promise<void> {
    this.release([...this.#held]);
    return this.flushed();
  }

  /** A third of the timeout leaves time for a second try. */
  #extendLater(): void {
    const seconds = this.#options.visibility_timeout;
    this.#extension ??= setTimeout(
      () => {
        this.#extension = undefined;
        this.#setVisibility(this.#held, seconds);
        if (this.#held.size > 0) this.#extendLater();
      },
      (seconds * 1000) / 3,
    ).unref();
  }

  #setVisibility(handles: Iterable<string>, VisibilityTimeout: number): void {
    const queue = this.#connection?.queue;
    if (!queue) return;
    for (const batch of inBatches(handles)) {
      const Entries = batch.map((entry) => ({ ...entry, VisibilityTimeout }));
      const request = queue.call(this.#options.timeout, (sqs, ending) =>
        sqs.changeMessageVisibilityBatch({ QueueUrl: queue.url, Entries }, ending),
      );
      this.#track(request.catch((error) => this.#warn('change the visibility of', describeError(error))));
    }
  }

  #deleteDelivered(): void {
    if (!this.#connection) return;
    const { queue, attempt } = this.#connection;
    for (const batch of inBatches(this.#delivered)) this.#track(this.#delete(batch, queue, attempt));
    this.#delivered.clear();
  }

  async #delete(Entries: Entry[], queue: SqsQueue, attempt: Attempt): Promise<void> {
    this.#deleting += Entries.length;
    try {
      const { Failed } = await queue.call(this.#options.timeout, (sqs, ending) =>
        sqs.deleteMessageBatch({ QueueUrl: queue.url, Entries }, ending),
      );
      if (Failed?.[0]) this.#warn('delete', Failed[0].Code);
    } catch (error) {
      attempt.fail(error);
      for (const { ReceiptHandle } of Entries) this.accept(ReceiptHandle);
    }
    this.#deleting -= Entries.length;
    this.#onRoom();
  }

  #track(request: Promise<unknown>): void {
    this.#requests.add(request);
    void request.then(() => this.#requests.delete(request));
  }

  #warn(action: string, cause: string | undefined): void {
    this.#warnings.warn(action, { cause }, `cannot ${action} a message, so it may arrive twice`);
  }
}
