import { failureOf } from './events.ts';
import type { ConnectOptions, PublishOptions } from './types.ts';

const PATIENCE_MS = 5000;
/** With this type the body is the payload, whatever format the path expects from others. */
const RAW_TYPE = 'application/vnd.edgebridge.raw';

type RequestBody = NonNullable<RequestInit['body']>;

function bodyOf(payload: unknown): RequestBody {
  if (typeof payload === 'string') return payload;
  if (payload instanceof ArrayBuffer) return payload.slice(0);
  if (ArrayBuffer.isView(payload))
    return new Uint8Array(payload.buffer, payload.byteOffset, payload.byteLength).slice();
  if (payload instanceof Blob) return payload;
  // JSON would write these as null, or not at all.
  const json = typeof payload === 'number' && !Number.isFinite(payload) ? undefined : JSON.stringify(payload);
  if (json === undefined) throw new TypeError(`${String(payload)} cannot be published`);
  return json;
}

/** Posts messages one after another, so that ON and then OFF cannot arrive the other way round. */
export class MessagePoster {
  readonly #options: ConnectOptions;
  #mainUrl: string | undefined;
  #previous: Promise<unknown> = Promise.resolve();

  constructor(options: ConnectOptions) {
    this.#options = options;
    this.#mainUrl = options.publishUrl;
  }

  post(path: string, payload: unknown, { subject, token }: PublishOptions): Promise<void> {
    if (!/^\/[^?#]*$/.test(path)) throw new TypeError(`"${path}" is not a path such as /commands`);
    const body = bodyOf(payload);
    const query = new URLSearchParams(subject === undefined ? {} : { subject });
    for (const key of [token ?? this.#options.token ?? []].flat()) query.append('token', key);
    // The wait behind earlier messages counts too.
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const posted = this.#previous.then(async () => {
      this.#mainUrl ??= await this.#findMainUrl(signal);
      const url = `${this.#mainUrl.replace(/\/$/, '')}${path}?${query}`;
      const response = await fetch(url, { method: 'POST', headers: { 'Content-Type': RAW_TYPE }, body, signal });
      if (!response.ok) throw await failureOf(response);
      await response.arrayBuffer();
    });
    this.#previous = posted.catch(() => {});
    return posted;
  }

  /** The stream port takes no request body, and names the port that does. */
  async #findMainUrl(signal: AbortSignal): Promise<string> {
    const { url = '' } = this.#options;
    const { headers } = await fetch(`${url.replace(/\/$/, '')}/client.js`, {
      method: 'HEAD',
      cache: 'no-store',
      signal,
    });
    const port = headers.get('X-Main-Port');
    return port ? Object.assign(new URL(url, globalThis.location?.href), { port }).origin : url;
  }
}
