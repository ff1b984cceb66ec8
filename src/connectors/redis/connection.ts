import { Redis } from 'ioredis';
import type { Address } from '../../core/address.ts';
import { readCredentials } from '../credentials.ts';
import { loadTls, serverName, type TlsOptions } from '../tls.ts';
import { parseRedisAddress } from './address.ts';
import type { RedisOptions } from './config.ts';

const PROBE_IDLE_AFTER_MS = 30_000;

export interface Target extends Address {
  username: string | undefined;
  password: string | undefined;
  tls: (TlsOptions & { servername: string | undefined }) | undefined;
}

/** Read again for each attempt, so that a renewed certificate or password needs no reload. */
export async function loadTarget(options: RedisOptions, configDir: string): Promise<Target> {
  const { host, port, secure } = parseRedisAddress(options.address) as Address & { secure: boolean };
  const stored = await readCredentials(options.credentials_uri, configDir);
  const useTls = secure || Object.values(options.tls).some(Boolean) || stored.ca || stored.cert;
  return {
    host,
    port,
    username: options.username ?? stored.username,
    password: options.password ?? stored.password,
    tls: useTls ? { ...(await loadTls(options.tls, configDir, stored)), servername: serverName(host) } : undefined,
  };
}

/** One network connection, on a client that neither reconnects nor queues: the outbox does both. */
export class Connection {
  readonly redis: Redis;
  readonly closed: Promise<Error>;
  readonly #options: RedisOptions;
  #cause: Error | undefined;
  #serverClockOffset = 0;

  constructor(target: Target, options: RedisOptions) {
    this.#options = options;
    this.redis = new Redis({
      ...target,
      protocol: 2,
      lazyConnect: true,
      retryStrategy: null,
      enableOfflineQueue: false,
      enableReadyCheck: false,
      disableClientInfo: true,
      connectTimeout: options.timeout,
      socketTimeout: options.timeout,
      disconnectTimeout: 0,
      keepAlive: PROBE_IDLE_AFTER_MS,
    });
    this.redis.on('error', (error: Error) => this.drop(error));
    this.closed = new Promise((resolve) => {
      this.redis.once('end', () => resolve(this.#cause ?? new Error('the server closed the connection')));
    });
  }

  /** The time by the server's clock, if `max_age` is set. */
  get serverNow(): number {
    return this.#serverClockOffset + performance.now();
  }

  /** Rejects, with the connection closed, unless the server is ready for writes to the right database. */
  async open(): Promise<void> {
    try {
      await this.redis.connect();
      // Given as an option, a database that does not exist leaves the client writing to database 0.
      if (this.#options.database !== 0) await this.redis.select(this.#options.database);
      // It shows that the server answers and needs no other login. An ACL user that may only write is fine.
      await this.redis.ping().catch((error: Error) => error.message.startsWith('NOPERM') || Promise.reject(error));
      if (this.#options.max_age === undefined) return;
      const [seconds] = await this.redis.time();
      this.#serverClockOffset = Number(seconds) * 1000 - performance.now();
    } catch (error) {
      this.drop(error as Error);
      throw this.#cause;
    }
  }

  drop(cause: Error): void {
    this.#cause ??= cause;
    this.redis.disconnect();
  }
}
