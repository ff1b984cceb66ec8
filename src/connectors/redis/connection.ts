import { Redis } from 'ioredis';
import type { Address } from '../../core/address.ts';
import { coalesceWrites } from '../coalesce-writes.ts';
import { readCredentials } from '../credentials.ts';
import type { Attempt } from '../redialer.ts';
import { expectsTls, loadTls, serverName, type TlsOptions } from '../tls.ts';
import { parseRedisAddress } from './address.ts';
import type { RedisOptions } from './config.ts';

const PROBE_IDLE_AFTER_MS = 30_000;

export interface RedisTarget extends Address {
  username: string | undefined;
  password: string | undefined;
  tls: (TlsOptions & { servername: string | undefined }) | undefined;
}

/** Read again for each attempt, so that a renewed certificate or password needs no reload. */
export async function loadTarget(options: RedisOptions, configDir: string): Promise<RedisTarget> {
  const { host, port, secure } = parseRedisAddress(options.address) as Address & { secure: boolean };
  const stored = await readCredentials(options.credentials_uri, configDir);
  const useTls = secure || expectsTls(options.tls, stored);
  return {
    host,
    port,
    username: options.username ?? stored.username,
    password: options.password ?? stored.password,
    tls: useTls ? { ...(await loadTls(options.tls, configDir, stored)), servername: serverName(host) } : undefined,
  };
}

export interface RedisConnection {
  readonly redis: Redis;
  /** The time by the server's clock, if `max_age` is set. */
  serverNow(): number;
}

/**
 * Resolves once the server is ready for writes to the right database. The client ends with the attempt, and neither
 * reconnects nor queues: the redialer and the outbox do that.
 */
export async function openConnection(
  target: RedisTarget,
  options: RedisOptions,
  attempt: Attempt,
): Promise<RedisConnection> {
  const redis = new Redis({
    ...target,
    protocol: 2,
    lazyConnect: true,
    retryStrategy: null,
    enableOfflineQueue: false,
    enableReadyCheck: false,
    disableClientInfo: true,
    connectTimeout: 0,
    socketTimeout: options.timeout,
    disconnectTimeout: 0,
    keepAlive: PROBE_IDLE_AFTER_MS,
  });
  redis.on('error', attempt.fail);
  redis.once('end', () => attempt.fail('the server closed the connection'));
  attempt.onEnd(() => redis.disconnect());
  await redis.connect();
  coalesceWrites(redis.stream);
  // Given as an option, a database that does not exist leaves the client writing to database 0.
  if (options.database !== 0) await redis.select(options.database);
  // It shows that the server answers and needs no other login. An ACL user that may only write is fine.
  await redis.ping().catch((error: Error) => error.message.startsWith('NOPERM') || Promise.reject(error));
  const [seconds] = options.max_age === undefined ? [0] : await redis.time();
  const offset = Number(seconds) * 1000 - performance.now();
  return { redis, serverNow: () => offset + performance.now() };
}
