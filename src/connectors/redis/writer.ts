import type { Redis } from 'ioredis';
import type { Pending } from '../../core/contracts.ts';
import { OutageError, RejectedError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import { type Deferred, deferred } from '../../core/waiting.ts';
import type { ThrottledLog } from '../../platform/log.ts';
import { Pace } from '../pace.ts';
import type { Attempt } from '../redialer.ts';
import type { SendingSide } from '../remote-sender.ts';
import type { RedisOptions } from './config.ts';
import type { RedisConnection } from './connection.ts';
import { toMember } from './member.ts';

/** Redis answers only a whole command, and a slow link must bring some answer within the timeout. */
const MAX_COMMAND_LENGTH = 16 * 1024;

/** Messages of one subject in a batch, which share a ZADD and its outcome. */
interface Addition {
  /** The key, then each score and member. */
  readonly args: [string, ...(number | string)[]];
  readonly done: Deferred;
  newest: number;
  /** Of its members. */
  length: number;
}

/** Writes what one turn of the event loop brings as one batch. ioredis's own pipelines cost twice as much a command. */
export class RedisWriter implements SendingSide {
  readonly redis: Redis;
  readonly #connection: RedisConnection;
  readonly #options: RedisOptions;
  readonly #attempt: Attempt;
  readonly #warnings: ThrottledLog;
  readonly #pace = new Pace();
  #batch: Addition[] = [];
  /** The last addition of each subject in the batch. */
  readonly #filling = new Map<string, Addition>();
  #batched = 0;
  #latest: Pending;

  constructor(connection: RedisConnection, options: RedisOptions, attempt: Attempt, warnings: ThrottledLog) {
    this.redis = connection.redis;
    this.#connection = connection;
    this.#options = options;
    this.#attempt = attempt;
    this.#warnings = warnings;
  }

  get window(): number {
    return this.#pace.window;
  }

  send(message: Message): Promise<void> {
    const { subject, receivedAt } = message;
    const member = toMember(message, this.#options.encode);
    let addition = this.#filling.get(subject);
    if (addition && addition.length + member.length <= MAX_COMMAND_LENGTH) {
      addition.length += member.length;
      addition.args.push(receivedAt, member);
      addition.newest = Math.max(addition.newest, receivedAt);
    } else {
      addition = {
        args: [this.#options.key_prefix + subject, receivedAt, member],
        done: deferred(),
        newest: receivedAt,
        length: member.length,
      };
      this.#batch.push(addition);
      this.#filling.set(subject, addition);
      this.#latest = addition.done.promise;
    }
    if (++this.#batched === 1) setImmediate(() => this.#flush());
    return addition.done.promise;
  }

  /** Redis answers in order. */
  drained(): Pending {
    return this.#latest;
  }

  #flush(): void {
    const [count, began] = [this.#batched, performance.now()];
    let last: Pending;
    for (const addition of this.#batch) {
      last = this.redis.call('zadd', addition.args).then(
        () => this.#added(addition),
        (error) => this.#failed(addition, error),
      );
    }
    void last?.then(() => this.#pace.acknowledged(performance.now() - began, count));
    this.#batch = [];
    this.#filling.clear();
    this.#batched = 0;
  }

  #added(addition: Addition): void {
    const { max_age } = this.#options;
    this.#trim(addition);
    // A subject that falls silent is never trimmed by a write. Only now is the key known to be a sorted set.
    if (max_age !== undefined) this.redis.pexpire(addition.args[0], Math.ceil(max_age)).catch(this.#trimFailed);
    addition.done.resolve();
  }

  #failed(addition: Addition, error: Error): void {
    // A server that is out of memory still removes members, and so a lower limit can cure it.
    if (error.message.startsWith('OOM')) this.#trim(addition);
    addition.done.reject(this.#classify(error));
  }

  #trim({ args: [key], newest }: Addition): void {
    const { max_count, max_age } = this.#options;
    if (max_count !== undefined) this.redis.zremrangebyrank(key, 0, -max_count - 1).catch(this.#trimFailed);
    if (max_age === undefined) return;
    // The earlier of two clocks, so that one of them leaping ahead removes nothing.
    const now = Math.min(newest, this.#connection.serverNow());
    this.redis.zremrangebyscore(key, '-inf', `(${Math.floor(now - max_age)}`).catch(this.#trimFailed);
  }

  readonly #trimFailed = ({ name, message }: Error): void => {
    if (name === 'ReplyError') this.#warnings.warn('trim', { cause: message }, 'cannot trim the history');
  };

  #classify(error: Error): Error {
    if (error.message.startsWith('WRONGTYPE')) return new RejectedError('WRONG_TYPE', error.message);
    if (/^NOPERM .*\bkeys?\b/.test(error.message)) return new RejectedError('NOT_AUTHORIZED', error.message);
    // After a failover the address may lead to the new primary.
    if (error.message.startsWith('READONLY')) this.#attempt.fail(error);
    return new OutageError(error.message);
  }
}
