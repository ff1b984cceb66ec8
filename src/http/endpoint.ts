import type { Readable } from 'node:stream';
import type * as z from 'zod';
import type { OpenResponse } from './open-response.ts';

/**
 * Who may call: anyone, the monitor or admin key, or the admin key. `{ key }` is a part's own key, which `?token=` may
 * carry; the admin key or the console's cookie opens it too, and with no key it is open. With `own`, only the Origin is
 * checked, and the handler asks `request.caller` once it knows what is wanted.
 */
export type Access =
  'open' | 'monitor' | 'admin' | 'own' | { readonly key: string | undefined; readonly stream?: string };

/** Whoever sent a request. It may be kept: each answer follows the keys and origins in force when it is asked. */
export interface Caller {
  /** Why this caller may not have that access, or undefined if it may. */
  refusal(access: Access): HttpError | undefined;
}

export interface Request {
  readonly method: string;
  readonly path: string;
  /** The values of the path's `{name}` segments, decoded. */
  readonly params: Readonly<Record<string, string>>;
  readonly query: URLSearchParams;
  readonly remoteAddress: string;
  /** Whether it came over TLS. */
  readonly secure: boolean;
  /** Whether it asks for a WebSocket. */
  readonly wantsWebSocket: boolean;
  readonly caller: Caller;
  /** Unpacked, if it came with a Content-Encoding. Empty for an endpoint with `streamsBody`. */
  readonly body: Buffer;
  /**
   * For an endpoint with `streamsBody`: the body as it arrives. It fails with an HttpError if the body is too large,
   * stops arriving or is cut short, so one that ends is whole. What is unread when the reply leaves is thrown away.
   */
  readonly upload: Readable;
  /** The name is in lower case. */
  header(name: string): string | undefined;
}

export interface Reply {
  readonly status?: number;
  readonly headers?: Readonly<Record<string, string>>;
  /** Sent as application/json. */
  readonly json?: unknown;
  readonly body?: string | Buffer | Readable;
  /** For a body with no planned end: called as soon as the head is written. */
  readonly open?: (response: OpenResponse) => void;
  /** With `open`: the body goes out as gzip, or as a WebSocket with one message for each line. */
  readonly transport?: 'gzip' | 'websocket' | undefined;
}

/** An endpoint's input and output. A string in place of a schema is the media type of something other than JSON. */
export interface Schemas {
  readonly query?: z.ZodObject;
  readonly body?: z.ZodType | string;
  readonly reply?: z.ZodType | string;
  /** The same reply comes with 503 when the answer is no. */
  readonly verdict?: boolean;
}

/** Loaded on first use, so that an idle gateway holds no schemas. */
export interface LazySchemas<Own = Schemas> {
  load(): Promise<Own>;
}

export interface Endpoint {
  readonly method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  /** As in OpenAPI: `/api/v1/admin/dlq/messages/{id}`. */
  readonly path: string;
  readonly access: Access;
  /** One line for the OpenAPI description. */
  readonly summary: string;
  /** What each query parameter means, for an endpoint that reads them itself since it is too busy for a schema. */
  readonly query?: Readonly<Record<string, string>>;
  /** For the OpenAPI description, and for `validated`. */
  readonly schemas?: LazySchemas;
  /** A larger body is refused with 413. The default is 64 KiB. */
  readonly maxBodyBytes?: number;
  /** The handler is called before the body has arrived, and reads it from `request.upload`. */
  readonly streamsBody?: boolean;
  /** Dashboards or wall displays need it, so `http.stream_listen` serves it too. That port takes no request body. */
  readonly dashboard?: boolean;
  /** A GET that publishes, for devices that can send nothing else. A link or image on a foreign page must not call it. */
  readonly publishes?: boolean;
  /** Gives way to another endpoint with the same method and path, instead of clashing with it. */
  readonly yields?: boolean;
  handle(request: Request): Reply | Promise<Reply>;
}

export function wantsEventStream(accept: string | undefined): boolean {
  return accept?.toLowerCase().includes('text/event-stream') ?? false;
}

/** Thrown by a handler to answer `{"error": message}` with this status. */
export class HttpError extends Error {
  override readonly name = 'HttpError';
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;

  constructor(status: number, message: string, headers: Readonly<Record<string, string>> = {}) {
    super(message);
    this.status = status;
    this.headers = headers;
  }
}
