import * as z from 'zod';
import { address, apiKey, choice } from '../core/fields.ts';

/** A YAML list, or GoBridge's comma-separated text. */
function list(item: z.ZodType<string, string>): z.ZodType<string[], unknown> {
  const split = (text: string): string[] => text.split(',').flatMap((part) => part.trim() || []);
  return z.union([z.array(z.string()), z.string().transform(split)], 'expected a list').pipe(z.array(item));
}

const origin = z
  .string()
  .refine((text) => /^[a-z][a-z0-9+.-]*:\/\/[^/?#*@\s]+\/?$/i.test(text) && URL.canParse(text), {
    error: ({ input }) => `"${input}" is not an origin such as http://panel.lan:3000 (no path, no wildcard)`,
  })
  .transform((text) => {
    const { protocol, host } = new URL(text);
    return `${protocol}//${host}`;
  });

const hostName = z
  .string()
  .regex(/^[\w-]+(\.[\w-]+)*$/, 'expected a host name such as gateway.example.org (no scheme, port or wildcard)')
  .toLowerCase();

export const httpSchema = z
  .strictObject({
    listen: address()
      .prefault(':8080')
      .describe('Serves streams, the console and the API. With no host: `$EDGEBRIDGE_DEFAULT_HOST`, else 127.0.0.1.'),
    stream_listen: address()
      .optional()
      .describe('A faster listener for dashboards alone: streams, client.js and wall displays. Absent: there is none.'),
    admin_addr: address()
      .optional()
      .describe('A listener that serves every path. `listen` then leaves out the admin API, unless the two are equal.'),
    monitor_addr: address().optional().describe('A further listener for `/api/v1/monitor/…` and `/metrics` alone.'),
    admin_api_key: apiKey().optional().describe('Opens every path. Absent: one is generated into the state folder.'),
    monitor_api_key: apiKey().optional().describe('Opens `/metrics` and the keyed monitor paths.'),
    cors_origins: list(origin)
      .prefault([])
      .describe('Origins whose pages may read and publish, as a list or comma-separated text.'),
    allowed_hosts: list(hostName)
      .prefault([])
      .describe("Host names, besides the box's own, that a request with no key may use."),
    tls_cert_file: z.string().optional().describe('PEM certificate chain. Turns on TLS and HTTP/2 on every listener.'),
    tls_key_file: z.string().optional().describe('PEM private key of `tls_cert_file`.'),
    engine: choice('auto', 'uws', 'node')
      .prefault('auto')
      .describe(
        '`auto` is Node for `listen`, and uWebSockets.js for `stream_listen` if it can run. `uws` or `node` sets both.',
      ),
  })
  .superRefine((http, context) => {
    const problem = (key: string, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
    if (http.tls_cert_file && !http.tls_key_file) problem('tls_cert_file', 'needs tls_key_file as well');
    if (http.tls_key_file && !http.tls_cert_file) problem('tls_key_file', 'needs tls_cert_file as well');
    if (http.tls_cert_file && http.engine === 'uws') problem('engine', 'TLS needs the node engine; use auto or node');
  });

export type HttpConfig = z.output<typeof httpSchema>;
