import { createHash } from 'node:crypto';
import { resolve } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Address } from '../core/address.ts';
import type { Change, Lifecycle } from '../core/contracts.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import type { Metrics } from '../core/metrics.ts';
import { settledOrAborted } from '../core/waiting.ts';
import { checkCertificates } from '../platform/certificates.ts';
import { readConfiguredFile } from '../platform/configured-file.ts';
import { Listeners } from '../platform/listeners.ts';
import { limitUnsentBytes } from '../platform/unsent-limit.ts';
import { AccessControl, type Authenticator } from './access.ts';
import { isServedBy, type ListenerName, listenerAddresses } from './addresses.ts';
import type { HttpConfig } from './config.ts';
import { Dispatcher } from './dispatcher.ts';
import { type Endpoint, HttpError, wantsEventStream } from './endpoint.ts';
import type { Certificate, HttpEngine, HttpListener, RequestHandler } from './engine.ts';
import { nodeEngine } from './node-engine.ts';
import { type Match, PathTable } from './path-table.ts';
import { loadUws } from './uws-binary.ts';
import { uwsEngine } from './uws-engine.ts';

const RETIRE_MS = 5000;

export interface HttpSetup {
  readonly http: HttpConfig;
  readonly endpoints: readonly Endpoint[];
  readonly authenticators?: readonly Authenticator[];
  readonly configDir: string;
}

async function readCertificate({ http, configDir }: HttpSetup): Promise<Certificate | undefined> {
  if (!http.tls_cert_file || !http.tls_key_file) return undefined;
  const cert = await readConfiguredFile('http.tls_cert_file', resolve(configDir, http.tls_cert_file));
  const key = await readConfiguredFile('http.tls_key_file', resolve(configDir, http.tls_key_file));
  await checkCertificates({ cert, key }, { cert: 'http.tls_cert_file', key: 'http.tls_key_file' });
  return { cert, key };
}

/** uWS is the faster for streams, but it answers only what browsers send: no HTTP/1.0, for one. */
function chooseEngine(http: HttpConfig, listener: ListenerName): HttpEngine {
  const wantsUws =
    listener === 'http.stream_listen' ? http.engine !== 'node' : listener === 'http.listen' && http.engine === 'uws';
  if (!wantsUws || http.tls_cert_file) return nodeEngine;
  const uws = loadUws();
  if (uws) return uwsEngine(uws);
  if (http.engine === 'auto') return nodeEngine;
  const platform = `Node ${process.versions.node} on ${process.platform} ${process.arch}`;
  throw new OperatorError(`http.engine: uWebSockets.js has no native binary for ${platform}; use auto or node`);
}

/** The gateway's HTTP listeners and the table of what they serve. */
export class HttpServer implements Lifecycle<HttpSetup> {
  /** The engine of the port that dashboards use, once a config is committed. */
  engine: HttpEngine['name'] | undefined;
  /** Whether the listeners speak TLS. */
  secure = false;
  readonly #log: Logger;
  readonly #access = new AccessControl();
  readonly #dispatcher: Dispatcher;
  readonly #listeners = new Listeners();
  /** Every listener that may still have connections, with the key that asked for it. */
  readonly #opened = new Map<HttpListener, ListenerName>();
  #paths: PathTable | undefined;

  constructor({ log, metrics }: { log: Logger; metrics: Metrics }) {
    this.#log = log;
    this.#dispatcher = new Dispatcher(this.#access, log, metrics);
  }

  /** Where `http.listen` is bound. */
  get address(): Address | undefined {
    return this.#listeners.get('http.listen')?.address;
  }

  /** Where dashboards should read: `http.stream_listen`, or else `http.listen`. */
  get streamAddress(): Address | undefined {
    return this.#listeners.get('http.stream_listen')?.address ?? this.address;
  }

  /** Where the admin API is served. */
  get adminAddress(): Address | undefined {
    return this.#listeners.get('http.admin_addr')?.address ?? this.address;
  }

  get monitorAddress(): Address | undefined {
    return this.#listeners.get('http.monitor_addr')?.address ?? this.address;
  }

  /** The admin key while the config names none. */
  get adminKeyFallback(): string | undefined {
    return this.#access.adminKeyFallback;
  }

  set adminKeyFallback(key: string | undefined) {
    this.#access.adminKeyFallback = key;
  }

  get adminKey(): string | undefined {
    return this.#access.http?.admin_api_key ?? this.adminKeyFallback;
  }

  /** Ends the open streams of callers who would no longer be let in. Call it after revoking a login or key. */
  recheck(): void {
    for (const response of this.#dispatcher.responses) response.owner?.recheck?.();
  }

  async prepare(setup: HttpSetup): Promise<Change> {
    const { http } = setup;
    const paths = new PathTable(setup.endpoints);
    const certificate = await readCertificate(setup);
    const engine = chooseEngine(http, http.stream_listen ? 'http.stream_listen' : 'http.listen');
    const listeners = await this.#listeners.prepare(
      [...listenerAddresses(http)].map(([name, address]) => {
        const own = chooseEngine(http, name);
        const variant = certificate ? createHash('sha256').update(certificate.cert).digest('hex') : own.name;
        return { name, address, variant, open: () => this.#open(name, address, own, certificate) };
      }),
    );
    const commit = (): void => {
      listeners.commit();
      if (engine.name !== this.engine) this.#log.info({ engine: engine.name }, 'HTTP engine chosen');
      this.engine = engine.name;
      this.secure = certificate !== undefined;
      this.#paths = paths;
      this.#access.http = http;
      this.#access.streamPort = this.#listeners.get('http.stream_listen')?.address.port;
      this.#access.authenticators = setup.authenticators ?? [];
      // A listener that has moved or gained TLS must not go on serving those who reached it the old way.
      const retired = [...this.#opened].flatMap(([one, name]) => (one === this.#listeners.get(name) ? [] : one));
      if (retired.length > 0) void this.#disconnect(retired, AbortSignal.timeout(RETIRE_MS));
    };
    // The rest of the reload may change the streams' own keys.
    return { commit, afterCommit: () => this.recheck(), abort: listeners.abort };
  }

  stop(deadline: AbortSignal): Promise<void> {
    this.#listeners.close();
    return this.#disconnect([...this.#opened.keys()], deadline);
  }

  async #open(
    name: ListenerName,
    address: Address,
    engine: HttpEngine,
    certificate?: Certificate,
  ): Promise<HttpListener> {
    const listener = await engine.listen(address, this.#handlerFor(name), certificate);
    this.#opened.set(listener, name);
    if (name === 'http.monitor_addr') return listener;
    await limitUnsentBytes(listener.address.port).catch((error: unknown) => {
      const text = 'many frozen readers could slow the others; install perl, or set net.ipv4.tcp_notsent_lowat';
      this.#log.warn({ cause: describeError(error) }, text);
    });
    return listener;
  }

  async #disconnect(listeners: readonly HttpListener[], deadline: AbortSignal): Promise<void> {
    await settledOrAborted(Promise.all(this.#dispatcher.unanswered), deadline);
    // Node hands the last replies to the kernel a turn later.
    await nextTurn();
    for (const listener of listeners) if (this.#opened.delete(listener)) listener.disconnect();
  }

  #handlerFor(listener: ListenerName): RequestHandler {
    const find = (path: string): Match[] => {
      if (!this.#paths) throw new HttpError(503, 'the gateway is starting', { 'Retry-After': '1' });
      const hasAdminListener = this.#listeners.get('http.admin_addr') !== undefined;
      return this.#paths.find(path).filter(({ endpoint }) => isServedBy(listener, endpoint, hasAdminListener));
    };
    const mainPort = (): number | undefined => (listener === 'http.stream_listen' ? this.address?.port : undefined);
    const site = { find, mainPort };
    return (head, exchange) => {
      // An EventSource tries again after a lost connection, and never after a 503.
      if (!this.#paths && wantsEventStream(head.headers.accept)) exchange.abort();
      else this.#dispatcher.dispatch(head, exchange, site);
    };
  }
}
