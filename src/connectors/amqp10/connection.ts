import { once } from 'node:events';
import { connect as connectTcp, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectTls } from 'node:tls';
import rhea, { type AmqpError, type ConnectionOptions, type Connection as Rhea, type Session } from 'rhea';
import { RUN_ID } from '../../core/message.ts';
import type { AmqpTarget, Closable } from '../amqp/session.ts';
import { coalesceWrites } from '../coalesce-writes.ts';
import type { Attempt } from '../redialer.ts';
import { serverName } from '../tls.ts';
import { saslMechanism } from './login.ts';
import type { Amqp10SessionOptions } from './spec.ts';

type Settings = Amqp10SessionOptions['session'];

export function describeCondition(error: AmqpError | Error | undefined, otherwise: string): string {
  const { condition, description } = (error ?? {}) as AmqpError;
  return [condition, description].filter(Boolean).join(': ') || otherwise;
}

function mechanisms(settings: Settings, { username, password }: AmqpTarget): unknown {
  const enabled = rhea.sasl.client_mechanisms();
  const mechanism = saslMechanism(settings, username);
  if (mechanism === 'plain') enabled.enable_plain(username ?? '', password ?? '');
  else if (mechanism === 'external') enabled.enable_external();
  else enabled.enable_anonymous('anonymous');
  return enabled;
}

function dial({ host, port, tls }: AmqpTarget, attempt: Attempt, onConnect: () => void): Socket {
  const options = { host, port, signal: attempt.signal };
  const socket = tls
    ? connectTls({ ...options, ...tls, servername: serverName(host) }, onConnect)
    : connectTcp(options, onConnect);
  socket.on('error', attempt.fail);
  socket.on('close', () => attempt.fail('the connection was closed'));
  coalesceWrites(socket);
  return socket.setNoDelay();
}

export class Amqp10Connection implements Closable {
  readonly #connection: Rhea;
  readonly #closeTimeout: number;
  readonly #lost: AbortSignal;

  private constructor(connection: Rhea, closeTimeout: number, lost: AbortSignal) {
    this.#connection = connection;
    this.#closeTimeout = closeTimeout;
    this.#lost = lost;
  }

  static async open(id: string, target: AmqpTarget, settings: Settings, attempt: Attempt): Promise<Amqp10Connection> {
    attempt.signal.throwIfAborted();
    const container = rhea.create_container({ id: settings.container_id ?? `edgebridge-${id}-${RUN_ID}` });
    container.on('error', attempt.fail);
    container.on('protocol_error', attempt.fail);
    container.on('disconnected', ({ error }) => attempt.fail(error ?? 'the broker went silent or hung up'));
    container.on('connection_close', ({ error }) => attempt.fail(describeCondition(error, 'the broker said goodbye')));
    const connection = container.connect({
      host: target.host,
      port: target.port,
      hostname: settings.vhost ?? target.host,
      reconnect: false,
      max_frame_size: settings.max_frame_size,
      // A peer announces half of the silence that it really allows (AMQP 1.0, 2.4.5).
      idle_time_out: Math.round(settings.idle_timeout / 2),
      sasl_mechanisms: mechanisms(settings, target),
      connect: (_port: number, _host: string, _options: unknown, onConnect: () => void) =>
        dial(target, attempt, onConnect),
    } as ConnectionOptions);
    await once(connection, 'connection_open', { signal: attempt.signal });
    return new Amqp10Connection(connection, settings.link_close_timeout, attempt.signal);
  }

  close(): Promise<unknown> {
    this.#connection.close();
    return this.#confirmed(new Promise(() => {}));
  }

  /**
   * Each link gets a session, so that its errors and its want of credit hold up no other. Ending the session detaches
   * the link without closing it, which leaves a durable subscription in place.
   */
  beginSession(attempt: Attempt, capacity: number): Session {
    const session = this.#connection.create_session(capacity);
    const ended = once(session, 'session_close');
    session.on('session_close', () => attempt.fail(describeCondition(session.error, 'the broker ended the session')));
    session.begin();
    attempt.onEnd(() => {
      session.close();
      return this.#confirmed(ended);
    });
    return session;
  }

  /** Waits for the broker's answer to a close, but not past the timeout or the end of the connection. */
  #confirmed(answer: Promise<unknown>): Promise<unknown> {
    return Promise.race([answer, sleep(this.#closeTimeout, undefined, { signal: this.#lost, ref: false })]);
  }
}
