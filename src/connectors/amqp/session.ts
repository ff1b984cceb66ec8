import type { Session } from '../../core/contracts.ts';
import type { Link } from '../../core/link.ts';
import { settledOrAborted } from '../../core/waiting.ts';
import type { PartContext } from '../connector.ts';
import { readCredentials } from '../credentials.ts';
import { backoffOf } from '../reconnect.ts';
import { type Attempt, type Dialer, type DialTiming, Redialer } from '../redialer.ts';
import { expectsTls, loadTls, type TlsOptions } from '../tls.ts';
import { type AmqpUrl, parseBrokerUrl } from './broker-url.ts';
import type { SessionFields } from './session-schema.ts';

export interface AmqpTarget extends Omit<AmqpUrl, 'secure'> {
  /** Undefined for plain TCP. */
  tls: TlsOptions | undefined;
}

/** Where to connect and as whom. It is read again for each connection, so replaced files take effect. */
export async function loadTarget(
  address: string,
  { session, credentials_uri }: { session: SessionFields; credentials_uri?: string | undefined },
  configDir: string,
): Promise<AmqpTarget> {
  const { secure, ...url } = parseBrokerUrl(address) as AmqpUrl;
  const stored = await readCredentials(credentials_uri, configDir);
  const wantsTls = secure || expectsTls(session.tls, stored);
  return {
    ...url,
    username: session.username ?? stored.username ?? url.username,
    password: session.password ?? stored.password ?? url.password,
    tls: wantsTls ? await loadTls(session.tls, configDir, stored) : undefined,
  };
}

export interface Closable {
  /** Says goodbye to the broker. */
  close(): Promise<unknown>;
}

/** One connection to a broker, on which each receiver and sender keeps a channel or link of its own. */
export class AmqpSession<Opened extends Closable> implements Session {
  readonly #link: Link;
  readonly #timing: DialTiming;
  readonly #redialer: Redialer<Opened>;
  readonly #parts = new Set<Redialer<unknown>>();

  constructor(fields: SessionFields, { link }: PartContext, connect: (attempt: Attempt) => Promise<Opened>) {
    this.#link = link;
    this.#timing = { connectTimeout: fields.connect_timeout, backoff: backoffOf(fields) };
    this.#redialer = new Redialer(link, this.#timing, (attempt) => {
      attempt.onEnd((cause) => {
        for (const part of this.#parts) part.suspend(cause);
      });
      return connect(attempt);
    });
  }

  start(): void {
    this.#link.watch(() => {
      if (this.#redialer.current) for (const part of this.#parts) part.start();
    });
    this.#redialer.start();
  }

  async stop(deadline: AbortSignal): Promise<void> {
    const closing = this.#redialer.current?.close();
    this.#redialer.stopRedialing();
    await settledOrAborted(closing, deadline);
    await this.#redialer.stop(deadline);
  }

  /** Once started, `open` runs on every connection, and again whenever what it opened fails. */
  attach<Part>(
    link: Link,
    open: (connection: Opened, attempt: Attempt) => Promise<Part>,
    ready?: DialTiming['ready'],
  ): Dialer<Part> {
    const part = new Redialer(link, { ...this.#timing, ready }, async (attempt) =>
      open(this.#redialer.demand(), attempt),
    );
    return {
      get current() {
        return part.current;
      },
      demand: () => part.demand(),
      start: () => {
        this.#parts.add(part);
        if (this.#redialer.current) part.start();
        else if (this.#link.cause) link.down(this.#link.cause);
      },
      stop: (deadline) => {
        this.#parts.delete(part);
        return part.stop(deadline);
      },
    };
  }
}
