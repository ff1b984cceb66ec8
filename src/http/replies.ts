import type { Readable } from 'node:stream';
import type { HttpError, Reply } from './endpoint.ts';
import type { BodyWriter, HeaderValues, HttpExchange } from './engine.ts';
import { GzipWriter } from './gzip.ts';
import { OpenResponse } from './open-response.ts';

const JSON_HEADERS = { 'Content-Type': 'application/json', 'Cache-Control': 'no-store' };

export function errorReply({ status, headers, message }: HttpError): Reply {
  return { status, headers, json: { error: message } };
}

/** Later names win whatever their letter case. uWS checks nothing, so a line break here would forge a header. */
function mergeHeaders(layers: (HeaderValues | undefined)[]): HeaderValues {
  const merged = new Map<string, [string, string]>();
  for (const layer of layers) {
    for (const name in layer) {
      const value = layer[name] as string;
      if (/[^\t -~]/.test(value)) throw new Error(`the ${name} header has a character that HTTP does not allow`);
      merged.set(name.toLowerCase(), [name, value]);
    }
  }
  merged.delete('content-length');
  return Object.fromEntries(merged.values());
}

let last: { layers: (HeaderValues | undefined)[]; merged: HeaderValues } = { layers: [], merged: {} };

/** A flood of requests gets the same reply, so the last merge is kept. */
function headersOf(...layers: (HeaderValues | undefined)[]): HeaderValues {
  if (layers.some((layer, index) => layer !== last.layers[index])) last = { layers, merged: mergeHeaders(layers) };
  return last.merged;
}

function pipe(body: Readable, response: OpenResponse): void {
  let ended = false;
  const drained = (): void => void (ended ? response.end() : body.resume());
  response.owner = { drained, closed: () => body.destroy() };
  body.on('data', (chunk: Buffer | string) => response.write([Buffer.from(chunk)]) || body.pause());
  body.on('error', () => response.abort());
  body.on('end', () => {
    ended = true;
    if (!response.blocked) response.end();
  });
}

function beginBody(
  exchange: HttpExchange,
  { status = 200, transport }: Reply,
  headers: HeaderValues,
): BodyWriter | undefined {
  if (transport === 'websocket') return exchange.upgrade?.();
  exchange.begin(status, transport === 'gzip' ? { ...headers, 'Content-Encoding': 'gzip' } : headers);
  return transport === 'gzip' ? new GzipWriter(exchange) : exchange;
}

export interface ReplyTarget {
  readonly exchange: HttpExchange;
  readonly headOnly: boolean;
  /** Headers that every reply to this request carries. */
  readonly headers: HeaderValues;
}

/** A response that outlasts this call is a member of `responses` until it is over. */
export function sendReply(reply: Reply, to: ReplyTarget, responses: Set<OpenResponse>): void {
  const { exchange } = to;
  const { status = 200, json, open } = reply;
  const body = json === undefined ? reply.body : `${JSON.stringify(json)}\n`;
  const headers = headersOf(to.headers, json === undefined ? undefined : JSON_HEADERS, reply.headers);
  const readable = typeof body === 'object' && !Buffer.isBuffer(body) ? body : undefined;
  if (to.headOnly || exchange.over || status === 204 || status === 304) {
    readable?.destroy();
    exchange.respond(status, headers);
  } else if (open || readable) {
    const writer = beginBody(exchange, reply, headers);
    if (!writer) return;
    const response = new OpenResponse(writer, responses);
    try {
      if (readable) pipe(readable, response);
      else open?.(response);
    } catch (error) {
      response.abort();
      throw error;
    }
  } else {
    exchange.respond(status, headers, (body as string | Buffer | undefined) ?? '');
  }
}
