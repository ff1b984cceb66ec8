import { createHash } from 'node:crypto';
import { isDeepStrictEqual, promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { Pending, Sender } from '../../core/contracts.ts';
import { describeError, OutageError, RejectedError } from '../../core/errors.ts';
import { Fifo } from '../../core/fifo.ts';
import type { Link } from '../../core/link.ts';
import type { Message } from '../../core/message.ts';
import { VERSION } from '../../core/version.ts';
import { type Deferred, deferred, settledOrAborted } from '../../core/waiting.ts';
import { BatchLimit } from '../batch-limit.ts';
import { blamesContent, describeAnswer, isAccepted, isPassing, pauseAskedFor } from './answers.ts';
import { type Client, TooSlowError, type WebhookReply } from './client.ts';
import { type BodyPiece, compileEncoding, type Encoding } from './encoding.ts';
import { compileHeaders, type WebhookHeaders } from './headers.ts';
import { secretsOf } from './secrets.ts';
import type { WebhookOptions } from './spec.ts';
import type { Fill } from './template.ts';
import { compilePath } from './url.ts';

/** Under nginx's default limit on a body, unless the text is mostly outside ASCII. */
const MAX_BATCH_LENGTH = 900_000;
const LEAST_WINDOW = 32;
/** A longer wait could run into a route's `send_timeout`, so it is left to the outbox. */
const LONGEST_OWN_WAIT_MS = 10_000;
/** An outbox hands over what it has gathered in several turns. */
const HAND_OVER_MS = 20;

const compress = promisify(gzip);

interface Entry {
  readonly id: string;
  readonly path: string;
  readonly headers: WebhookHeaders;
  readonly part: BodyPiece;
  readonly done: Deferred;
}

type Batch = readonly [Entry, ...Entry[]];

const sameTarget = (one: Entry, other: Entry): boolean =>
  one.path === other.path && (one.headers === other.headers || isDeepStrictEqual(one.headers, other.headers));

const lengthOf = (batch: Batch): number => batch.reduce((length, { part }) => length + part.length + 1, 0);

const identityOf = ({ id, path, part }: Entry): string => `${id}\n${path}\n${part}`;

/** Makes one request at a time, so that messages arrive in order. What comes meanwhile fills the next batch. */
export class WebhookSender implements Sender {
  readonly window: number;
  readonly gatherFor: number | undefined;
  readonly #options: WebhookOptions;
  readonly #client: Client;
  readonly #link: Link;
  readonly #encoding: Encoding;
  readonly #path: Fill<string>;
  readonly #headers: Fill<WebhookHeaders>;
  readonly #secrets: string[];
  readonly #size: number;
  readonly #wait: number;
  readonly #queue = new Fifo<Entry>();
  readonly #limit = new BatchLimit(MAX_BATCH_LENGTH);
  #working: Promise<void> | undefined;
  #endWait: (() => void) | undefined;
  #pausedUntil = 0;
  #stopping = false;
  /** A batch that the server may have taken. It goes again unchanged, for its Idempotency-Key, unless it is too slow. */
  #interrupted: Batch | undefined;
  /** The messages of that batch, once it has arrived, that the outbox has yet to offer again. */
  #arrivedEarly = new Set<string>();

  constructor(options: WebhookOptions, client: Client, link: Link) {
    this.#options = options;
    this.#client = client;
    this.#link = link;
    this.#encoding = compileEncoding(options);
    this.#path = compilePath(options.url);
    this.#headers = compileHeaders(options.headers);
    this.#secrets = secretsOf(options);
    const { size = 1, wait = 0 } = options.batch ?? {};
    this.#size = size;
    this.gatherFor = wait > LONGEST_OWN_WAIT_MS ? wait : undefined;
    this.#wait = this.gatherFor ? HAND_OVER_MS : wait;
    this.window = Math.max(LEAST_WINDOW, 2 * this.#size);
  }

  start(): void {
    this.#link.up();
  }

  send(message: Message, levels: string): Pending {
    if (performance.now() < this.#pausedUntil) throw new OutageError(this.#link.cause);
    const part = this.#encoding.part(message, levels);
    if (part === undefined) return undefined;
    const path = this.#path(message, levels);
    const entry: Entry = { id: message.id, path, headers: this.#headers(message, levels), part, done: deferred() };
    if (this.#arrivedEarly.size > 0 && this.#arrivedEarly.delete(identityOf(entry))) return undefined;
    this.#queue.push(entry);
    if (this.#queue.length >= this.#size) this.#endWait?.();
    this.#working ??= this.#work();
    return entry.done.promise;
  }

  async stop(deadline: AbortSignal): Promise<void> {
    this.#stopping = true;
    this.#endWait?.();
    await settledOrAborted(this.#working, deadline);
    this.#client.close();
  }

  async #work(): Promise<void> {
    do {
      await this.#gather();
      await this.#deliverNext();
    } while (this.#queue.length > 0);
    this.#working = undefined;
  }

  /** Gives a batch time to fill. */
  #gather(): Pending {
    if (this.#queue.length >= this.#size) return undefined;
    const wait = this.#stopping || this.#link.state === 'down' ? 0 : this.#wait;
    return new Promise((resolve) => {
      if (!wait) return void setImmediate(resolve);
      const timer = setTimeout(resolve, wait);
      this.#endWait = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  #takeBatch(first: Entry): Batch {
    const batch: [Entry, ...Entry[]] = [first];
    let length = first.part.length;
    for (let next = this.#queue.at(0); next && batch.length < this.#size; next = this.#queue.at(0)) {
      length += next.part.length + 1;
      if (length > this.#limit.size || !sameTarget(first, next)) break;
      batch.push(this.#queue.shift() as Entry);
    }
    return batch;
  }

  async #deliverNext(): Promise<void> {
    const first = this.#queue.shift() as Entry;
    const earlier = this.#interrupted;
    const repeats = earlier && identityOf(earlier[0]) === identityOf(first);
    const batch: Batch = repeats ? [first] : this.#takeBatch(first);
    try {
      if (repeats && isAccepted(await this.#request(earlier))) this.#acceptRepeat(first, earlier);
      else await this.#deliver(batch);
      this.#interrupted = undefined;
      this.#link.up();
    } catch (error) {
      if (repeats && error instanceof TooSlowError) {
        this.#limit.tookTooLong(lengthOf(earlier));
        this.#interrupted = undefined;
      }
      // Those behind it fail too, or they would overtake it.
      const outage = new OutageError(describeError(error));
      this.#link.down(outage);
      for (const { done } of [...batch, ...this.#queue.drain()]) done.reject(outage);
    }
  }

  #acceptRepeat(first: Entry, [, ...others]: Batch): void {
    first.done.resolve();
    this.#arrivedEarly = new Set(others.map(identityOf));
    for (const entry of this.#queue.drain()) {
      if (this.#arrivedEarly.delete(identityOf(entry))) entry.done.resolve();
      else this.#queue.push(entry);
    }
  }

  /** Settles each entry, or throws at an outage. A refused batch is halved until the message at fault is alone. */
  async #deliver(batch: Batch): Promise<void> {
    this.#interrupted = batch.length > 1 ? batch : undefined;
    const answer = await this.#request(batch);
    if (isAccepted(answer)) {
      for (const { done } of batch) done.resolve();
    } else if (batch.length > 1 && blamesContent(answer)) {
      for (const half of [batch.slice(0, batch.length >> 1), batch.slice(batch.length >> 1)])
        await this.#deliver(half as unknown as Batch);
    } else {
      const refusal = new RejectedError(`HTTP_${answer.status}`, describeAnswer(answer, this.#secrets));
      for (const { done } of batch) done.reject(refusal);
    }
  }

  /** Throws at an outage. */
  async #request(batch: Batch): Promise<WebhookReply> {
    const [{ id, path, headers: written, part }] = batch;
    const { method, timeout, gzip: zipped } = this.#options;
    const joined = this.#encoding.join(batch.map((entry) => entry.part));
    const content = typeof joined === 'string' ? Buffer.from(joined) : joined;
    const body = method === 'GET' ? undefined : zipped ? await compress(content) : content;
    const headers = {
      'user-agent': `edgebridge/${VERSION}`,
      // The content counts too, since two flows may make different requests of one message.
      'idempotency-key': createHash('sha256').update(`${id}\n${path}\n`).update(content).digest('hex').slice(0, 32),
      ...(body && { 'content-type': this.#encoding.type(part) }),
      ...(body && zipped && { 'content-encoding': 'gzip' }),
      ...written,
    };
    const timed = this.#limit.time(lengthOf(batch), timeout);
    const answer = await this.#client.send({ path, headers, body });
    if (isAccepted(answer)) timed.arrived();
    if (!isPassing(answer)) return answer;
    const pause = pauseAskedFor(answer);
    this.#pausedUntil = performance.now() + pause;
    throw new Error(describeAnswer(answer, this.#secrets));
  }
}
