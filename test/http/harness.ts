import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import pino from 'pino';
import { Metrics } from '../../src/core/metrics.ts';
import { httpSchema } from '../../src/http/config.ts';
import type { Endpoint } from '../../src/http/endpoint.ts';
import { HttpServer } from '../../src/http/server.ts';
import { loadUws } from '../../src/http/uws-binary.ts';
import { cleanUp } from '../support/scratch.ts';

export const ADMIN_KEY = 'the-admin-key-of-this-test';

/** The registry build has binaries for Node 20 alone. server.test.ts fails if it does not load there. */
export const ENGINES = loadUws() ? ['uws', 'node'] : ['node'];

/** A server in this process, on a free port. */
export async function serve(
  engine: string,
  endpoints: readonly Endpoint[],
  settings: object = {},
  authenticators = [],
) {
  const logs: string[] = [];
  const log = pino({}, { write: (line) => void logs.push(line) });
  const metrics = new Metrics();
  const server = new HttpServer({ log, metrics });
  cleanUp(() => server.stop(AbortSignal.abort()));
  const prepare = (more: object, table = endpoints) => {
    const http = httpSchema.parse({ listen: '127.0.0.1:0', admin_api_key: ADMIN_KEY, engine, ...settings, ...more });
    return server.prepare({ http, endpoints: table, authenticators, configDir: '.' });
  };
  const apply = async (more: object, table = endpoints) => {
    const change = await prepare(more, table);
    change.commit();
    change.afterCommit();
  };
  await apply({});
  const port = server.address?.port as number;
  return { server, log, logs, metrics, port, url: `http://127.0.0.1:${port}`, prepare, apply };
}

/** Unlike fetch, it lets a test set any header. */
export async function call(url: string, { method = 'GET', headers = {}, body = undefined as unknown } = {}) {
  const outgoing = request(url, { method, headers, agent: false }).on('error', () => {});
  outgoing.end(body);
  const [response] = (await once(outgoing, 'response')) as [IncomingMessage];
  const bytes = await buffer(response);
  const text = bytes.toString();
  return { status: response.statusCode, headers: response.headers, bytes, text, json: () => JSON.parse(text) };
}

/** Sends these bytes and collects what comes back. */
export function send(port: number | undefined, text: string) {
  const socket = connect(port as number, '127.0.0.1')
    .setNoDelay(true)
    .on('error', () => {});
  cleanUp(() => socket.destroy());
  const peer = { socket, answer: '' };
  socket.on('data', (chunk) => {
    peer.answer += chunk;
  });
  socket.write(text);
  return peer;
}
