import { timingSafeEqual } from 'node:crypto';
import type { HttpConfig } from './config.ts';
import { type Access, type Caller, type Endpoint, HttpError } from './endpoint.ts';
import type { RequestHead } from './engine.ts';
import { isHostAllowed, isSameOrigin, linkingOrigin } from './origins.ts';

const MAX_TOKENS = 64;

/** A page that was opened as a file has no origin that a config could list. It may read with a part's own key. */
export const isReadFromFile = ({ method, headers }: RequestHead, endpoint: Endpoint | undefined): boolean =>
  headers.origin === 'null' && method === 'GET' && endpoint?.dashboard === true && !endpoint.publishes;

export interface OfferedCredentials {
  /** From `X-API-Key` and `Authorization: Bearer`. */
  readonly keys: readonly string[];
  /** From `?token=`. */
  readonly tokens: readonly string[];
  /** The Cookie header, unless the request came from another origin's page. */
  readonly cookie: string | undefined;
}

/** A further way in. It is asked only when the configured keys do not give this access. */
export type Authenticator = (credentials: OfferedCredentials, access: Access) => boolean;

/** Always compares the key's whole length, so that the time taken does not tell how much of a guess was right. */
export function includesKey(offered: readonly string[], key: string | undefined): boolean {
  if (key === undefined || offered.length === 0) return false;
  const wanted = Buffer.from(key);
  return offered.some((candidate) => {
    const bytes = Buffer.from(candidate);
    const sameLength = bytes.length === wanted.length;
    return timingSafeEqual(sameLength ? bytes : wanted, wanted) && sameLength;
  });
}

/** Decides who may call what. It lives through reloads, so that open streams can be judged again. */
export class AccessControl {
  http: HttpConfig | undefined;
  adminKeyFallback: string | undefined;
  authenticators: readonly Authenticator[] = [];
  /** Where `http.stream_listen` is bound. */
  streamPort: number | undefined;
  /** Nearly every request names the same host. */
  #lastAllowed: { http: HttpConfig; host: string | undefined } | undefined;

  identify(head: RequestHead, query: URLSearchParams, endpoint?: Endpoint): Caller {
    const { headers } = head;
    const publishesByGet = endpoint?.publishes === true;
    const { host, 'sec-fetch-site': site = 'none' } = headers;
    const origin = headers.origin ?? (publishesByGet ? linkingOrigin(headers.referer, site) : undefined);
    const bearer = /^bearer +(.+)$/i.exec(headers.authorization ?? '')?.[1];
    const sameOrigin = origin === undefined ? site === 'none' || site === 'same-origin' : isSameOrigin(origin, host);
    const credentials: OfferedCredentials = {
      keys: [headers['x-api-key'], bearer].filter((key) => key !== undefined),
      tokens: query.getAll('token').slice(0, MAX_TOKENS),
      cookie: sameOrigin && !publishesByGet ? headers.cookie : undefined,
    };
    if (isReadFromFile(head, endpoint)) return { refusal: (access) => this.#refusalForFile(access, credentials) };
    return { refusal: (access) => this.#refusal(access, credentials, origin, host) };
  }

  /** Whether pages of this other origin may call. Those of the stream port must, since that port takes no body. */
  trusts(origin: string, host: string | undefined): boolean {
    if (this.http?.cors_origins.includes(origin)) return true;
    if (this.streamPort === undefined || host === undefined) return false;
    return isSameOrigin(origin, host.replace(/(:\d+)?$/, `:${this.streamPort}`));
  }

  #refusal(access: Access, credentials: OfferedCredentials, origin?: string, host?: string): HttpError | undefined {
    const { http } = this;
    if (!http) return new HttpError(503, 'the gateway is starting', { 'Retry-After': '1' });
    if (origin !== undefined && !isSameOrigin(origin, host) && !this.trusts(origin, host)) {
      return new HttpError(403, `pages from ${origin} may not call this gateway; add it to http.cors_origins`);
    }
    if (access === 'own') return undefined;
    const keyless = access === 'open' || (typeof access === 'object' && access.key === undefined);
    if ((keyless && this.#allowsHost(http, host)) || this.#holdsKey(http, access, credentials)) return undefined;
    return keyless
      ? new HttpError(403, `the host name ${host} needs a key; add it to http.allowed_hosts`)
      : new HttpError(401, 'invalid or missing API key', { 'WWW-Authenticate': 'Bearer realm="edgebridge"' });
  }

  #refusalForFile(access: Access, { tokens }: OfferedCredentials): HttpError | undefined {
    if (access !== 'own' && (typeof access !== 'object' || access.key === undefined))
      return new HttpError(403, 'a page opened as a file can read only a stream that has an api_key');
    return this.#refusal(access, { keys: [], tokens, cookie: undefined });
  }

  #allowsHost(http: HttpConfig, host: string | undefined): boolean {
    if (http === this.#lastAllowed?.http && host === this.#lastAllowed.host) return true;
    const allowed = isHostAllowed(http, host);
    if (allowed) this.#lastAllowed = { http, host };
    return allowed;
  }

  #holdsKey(http: HttpConfig, access: Access, credentials: OfferedCredentials): boolean {
    const { keys, tokens } = credentials;
    const adminKey = http.admin_api_key ?? this.adminKeyFallback;
    if (typeof access === 'object') {
      // URLs end up in histories and proxy logs, so the admin key is never taken from one.
      if (includesKey(access.key === adminKey ? keys : [...keys, ...tokens], access.key)) return true;
    } else if (access !== 'admin' && includesKey(keys, http.monitor_api_key)) {
      return true;
    }
    return includesKey(keys, adminKey) || this.authenticators.some((opens) => opens(credentials, access));
  }
}
