import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { Endpoint, Reply, Request } from '../../http/endpoint.ts';
import { acceptsGzip } from '../../http/gzip.ts';

/** Beside the built program, whose chunks all lie in one folder. */
const WEB_FOLDER = new URL('./web/', import.meta.url);

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "manifest-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

const SCRIPT = 'text/javascript; charset=utf-8';
const FILES = [
  ['/', 'index.html', 'text/html; charset=utf-8', 'The console.'],
  ['/console/app.js', 'app.js', SCRIPT, "The console's script."],
  ['/console/app.css', 'app.css', 'text/css; charset=utf-8', "The console's styles."],
  ['/console/icon.svg', 'icon.svg', 'image/svg+xml', "The console's icon."],
  ['/client.js', 'client.js', SCRIPT, 'The browser client for streams, as an ES module.'],
] as const;

/** Read for each request, which is rare, so that the files take no memory. The build has compressed them. */
async function serve(name: string, type: string, request: Request): Promise<Reply> {
  const gzip = acceptsGzip(request.header('accept-encoding'));
  const body = await readFile(new URL(gzip ? `${name}.gz` : name, WEB_FOLDER));
  const tag = `"${createHash('sha256').update(body).digest('base64url').slice(0, 16)}"`;
  const headers = {
    'Content-Type': type,
    'Content-Security-Policy': POLICY,
    'Referrer-Policy': 'same-origin',
    'Cache-Control': 'no-cache',
    ETag: tag,
    Vary: 'Accept-Encoding, Origin',
    ...(gzip && { 'Content-Encoding': 'gzip' }),
  };
  return { status: request.header('if-none-match') === tag ? 304 : 200, headers, body };
}

/** A stream that the config puts on one of these paths takes it over. */
export const staticFiles: Endpoint[] = FILES.map(([path, name, type, summary]) => ({
  method: 'GET',
  path,
  // The client holds nothing of this box, and a page opened as a file must be able to load it.
  access: name === 'client.js' ? 'own' : 'open',
  summary,
  yields: true,
  dashboard: true,
  handle: (request) => serve(name, type, request),
}));
