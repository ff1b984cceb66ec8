import type { ChainableCommander } from 'ioredis';
import type { Sender } from '../../core/contracts.ts';
import { OutageError, RejectedError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import { type Deferred, deferred } from '../../core/waiting.ts';
import type { Endpoint } from '../../http/endpoint.ts';
import { type ThrottledLog, throttled } from '../../system/log.ts';
import type { PartContext, Serving } from '../connector.ts';
import { Pace } from '../pace.ts';
import { doubling, keepConnected } from '../reconnect.ts';
import type { RedisOptions, RedisSenderConfig } from './config.ts';
import { Connection, loadTarget } from './connection.ts';
import { historyEndpoint } from './history.ts';
import { toMember } from './member.ts';

/** A batch leaves early at this size, so that the server works on one while the next is being made. */
const BATCH_MESSAGES = 500;

/** The messages of one subject in a batch, which share a command and its outcome. */
interface Addition {
  readonly scoresAndMembers: (number | string)[];
  readonly done: Deferred;
  newest: number;
}

export class RedisSender implements Sender, Serving {
  readonly endpoints: readonly Endpoint[];
  readonly #options: RedisOptions;
  readonly #context: PartContext;
  readonly #warnings: ThrottledLog;
  readonly #stopping = new AbortController();
  #running: Promise<void> | undefined;
  #connection: Connection | undefined;
  #batch = new Map<string, Addition>();
  #batched = 0;
  #pace = new Pace();

  constructor(config: RedisSenderConfig, context: PartContext) {
    this.#options = config.options;
    this.#context = context;
    this.#warnings = throttled(context.log);
    this.endpoints = [historyEndpoint(config, () => this.#connected().redis)];
  }

  get window(): number {
    return this.#pace.window;
  }

  start(): void {
    const backoff = doubling(this.#options.reconnect_delay, this.#options.reconnect_max_delay);
    this.#running = keepConnected(this.#context.link, backoff, this.#stopping.signal, () => this.#connect());
  }

  send(message: Message): Promise<void> {
    const connection = this.#connected();
    let addition = this.#batch.get(message.subject);
    if (!addition) {
      addition = { scoresAndMembers: [], done: deferred(), newest: 0 };
      this.#batch.set(message.subject, addition);
    }
    addition.scoresAndMembers.push(message.receivedAt, toMember(message, this.#options.encode));
    addition.newest = Math.max(addition.newest, message.receivedAt);
    if (++this.#batched === 1) this.#flushOnceStill(connection, this.#batch, 0);
    else if (this.#batched === BATCH_MESSAGES) this.#flush(connection);
    return addition.done.promise;
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#connection?.drop(new Error('the sender has stopped'));
    await this.#running;
  }

  #connected(): Connection {
    const { state, cause = 'not connected yet' } = this.#context.link;
    if (state !== 'up' || !this.#connection) throw new OutageError(cause);
    return this.#connection;
  }

  async #connect(): Promise<Error | undefined> {
    const target = await loadTarget(this.#options, this.#context.configDir);
    if (this.#stopping.signal.aborted) return undefined;
    const connection = new Connection(target, this.#options);
    this.#connection = connection;
    await connection.open();
    this.#pace = new Pace();
    this.#context.link.up();
    return connection.closed;
  }

  /** An outbox hands over a backlog a little each turn of the event loop, and larger batches cost less a message. */
  #flushOnceStill(connection: Connection, batch: Map<string, Addition>, sizeBefore: number): void {
    setImmediate(() => {
      if (batch !== this.#batch) return;
      if (this.#batched === sizeBefore) this.#flush(connection);
      else this.#flushOnceStill(connection, batch, this.#batched);
    });
  }

  #flush(connection: Connection): void {
    const batch = this.#batch;
    const count = this.#batched;
    this.#batch = new Map();
    this.#batched = 0;
    const additions = [...batch].map(([subject, addition]) => ({
      key: this.#options.key_prefix + subject,
      ...addition,
    }));
    void this.#write(connection, additions, count);
  }

  async #write(connection: Connection, additions: (Addition & { key: string })[], count: number): Promise<void> {
    const adding = connection.redis.pipeline();
    for (const { key, scoresAndMembers } of additions) adding.call('zadd', [key, ...scoresAndMembers]);
    const began = performance.now();
    const results = await adding.exec();
    const took = performance.now() - began;
    for (let left = count; left > 0; left--) this.#pace.acknowledged(took);
    // Only what was added to is trimmed: a key of another type must not be given an expiry.
    const trimming = connection.redis.pipeline();
    for (const [index, { key, done, newest }] of additions.entries()) {
      const error = results?.[index]?.[0];
      if (error) {
        done.reject(this.#classify(connection, error));
      } else {
        this.#trim(trimming, key, Math.min(newest, connection.serverNow));
        done.resolve();
      }
    }
    const failure = (await trimming.exec())?.find(([error]) => error)?.[0];
    if (failure?.name === 'ReplyError')
      this.#warnings.warn('trim', { cause: failure.message }, 'cannot trim the history');
  }

  /** `now` is the earlier of two clocks, so that one of them leaping ahead removes nothing. */
  #trim(pipeline: ChainableCommander, key: string, now: number): void {
    const { max_count, max_age } = this.#options;
    if (max_count !== undefined) pipeline.zremrangebyrank(key, 0, -max_count - 1);
    if (max_age === undefined) return;
    pipeline.zremrangebyscore(key, '-inf', `(${Math.floor(now - max_age)}`);
    // A subject that falls silent is never trimmed by a write.
    pipeline.pexpire(key, Math.ceil(max_age));
  }

  #classify(connection: Connection, error: Error): Error {
    if (error.message.startsWith('WRONGTYPE')) return new RejectedError('WRONG_TYPE', error.message);
    if (/^NOPERM .*\bkeys?\b/.test(error.message)) return new RejectedError('NOT_AUTHORIZED', error.message);
    // After a failover the address may lead to the new primary.
    if (error.message.startsWith('READONLY')) connection.drop(error);
    return new OutageError(error.message);
  }
}
