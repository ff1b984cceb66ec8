import type { Pending } from '../../core/contracts.ts';
import { describeError, OutageError, RejectedError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import type { BatchLimit } from '../batch-limit.ts';
import type { Attempt } from '../redialer.ts';
import type { SendingSide } from '../remote-sender.ts';
import { Unconfirmed } from '../unconfirmed.ts';
import { type Encoded, encode } from './encode.ts';
import { errorCode, type SqsQueue } from './queue.ts';
import type { SqsSenderOptions } from './spec.ts';

/** Errors that a message causes. Any other is the queue's, the login's or the network's, and passes or can be put right. */
const MESSAGE_FAULT = /InvalidParameterValue|InvalidMessageContents|InvalidAttribute|BatchRequestTooLong/;
/** A request that fails after this share of the timeout was probably too large for the link. */
const SLOW_SHARE = 0.5;

/** The group whose order a message must keep. Only a FIFO queue keeps one. */
function orderedGroup({ entry }: Encoded): string | undefined {
  return entry.MessageDeduplicationId && entry.MessageGroupId;
}

/** Packs messages into SendMessageBatch requests. No two requests under way hold the same FIFO group. */
export class SqsBatcher implements SendingSide {
  readonly #queue: SqsQueue;
  readonly #options: SqsSenderOptions;
  readonly #attempt: Attempt;
  readonly #limit: BatchLimit;
  readonly #unconfirmed: Unconfirmed<Encoded>;
  readonly #busyGroups = new Set<string | undefined>();
  readonly #waiting = new Set<Encoded>();
  #requests = 0;
  /** It grows with each answer. Many requests at once could all time out on a slow link, at every attempt. */
  #allowedRequests = 1;
  #scheduled = false;

  /** `limit` is in bytes, and outlasts the attempt. */
  constructor(queue: SqsQueue, options: SqsSenderOptions, attempt: Attempt, limit: BatchLimit) {
    this.#queue = queue;
    this.#options = options;
    this.#attempt = attempt;
    this.#limit = limit;
    this.#unconfirmed = new Unconfirmed(attempt, options.timeout);
  }

  /** Twice what the requests hold, so that the next batches are ready as the answers come. */
  get window(): number {
    return 2 * this.#options.max_requests * this.#options.batch_size;
  }

  send(message: Message): Promise<void> {
    const encoded = encode(message, this.#options);
    this.#waiting.add(encoded);
    this.#schedule();
    return this.#unconfirmed.add(encoded);
  }

  drained(): Pending {
    return this.#unconfirmed.drained();
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      this.#launch();
    });
  }

  #launch(): void {
    while (this.#requests < this.#allowedRequests && !this.#attempt.over) {
      const { batch, full } = this.#nextBatch();
      // AWS bills by the request, so a short batch fills up while another is under way.
      if (batch.length === 0 || (!full && this.#requests > 0)) return;
      for (const encoded of batch) {
        this.#waiting.delete(encoded);
        this.#busyGroups.add(orderedGroup(encoded));
      }
      this.#requests++;
      void this.#submit(batch).then(() => {
        for (const encoded of batch) this.#busyGroups.delete(orderedGroup(encoded));
        this.#requests--;
        this.#allowedRequests = Math.min(this.#options.max_requests, this.#allowedRequests + 1);
        this.#schedule();
      });
    }
  }

  #nextBatch(): { batch: Encoded[]; full: boolean } {
    const batch: Encoded[] = [];
    let bytes = 0;
    for (const encoded of this.#waiting) {
      const group = orderedGroup(encoded);
      if (group && this.#busyGroups.has(group)) continue;
      bytes += encoded.bytes;
      if (bytes > this.#limit.size && batch.length > 0) return { batch, full: true };
      if (batch.push(encoded) === this.#options.batch_size) return { batch, full: true };
    }
    return { batch, full: false };
  }

  async #submit(batch: Encoded[]): Promise<void> {
    const Entries = batch.map(({ entry }, index) => ({ ...entry, Id: String(index) }));
    const bytes = batch.reduce((sum, encoded) => sum + encoded.bytes, 0);
    const timed = this.#limit.time(bytes, this.#options.timeout);
    try {
      const { Successful = [], Failed = [] } = await this.#queue.call(this.#options.timeout, (sqs, ending) =>
        sqs.sendMessageBatch({ QueueUrl: this.#queue.url, Entries }, ending),
      );
      timed.arrived();
      for (const [index, encoded] of batch.entries()) {
        const isThis = ({ Id }: { Id: string | undefined }): boolean => Id === String(index);
        const { Code = 'NoResult', Message = 'the reply left this message out' } = Failed.find(isThis) ?? {};
        this.#unconfirmed.settle(encoded, Successful.some(isThis) ? undefined : failure(Code, Message));
      }
    } catch (error) {
      if (batch.length > 1) timed.failed(SLOW_SHARE);
      const code = errorCode(error);
      if (!MESSAGE_FAULT.test(code)) this.#attempt.fail(error);
      else if (batch.length === 1) this.#unconfirmed.settle(batch[0] as Encoded, failure(code, describeError(error)));
      // One message spoiled the request, and the reply does not say which.
      else for (const encoded of batch) await this.#submit([encoded]);
    }
  }
}

function failure(code: string, text: string): Error {
  const reason = `${code}: ${text}`;
  return MESSAGE_FAULT.test(code) ? new RejectedError('INVALID_PAYLOAD', reason) : new OutageError(reason);
}
