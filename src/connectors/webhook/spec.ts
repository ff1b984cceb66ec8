import * as z from 'zod';
import { checked, choice, duration } from '../../core/fields.ts';
import type { Report, SenderConfig, TransportSpec } from '../spec.ts';
import { checkTls, expectsTls } from '../tls.ts';
import { tlsSchema } from '../tls-schema.ts';
import { bodyProblem, isJsonBody } from './body.ts';
import { contentTypeIn } from './headers.ts';
import { PRECISIONS } from './influx.ts';
import { secretsOf } from './secrets.ts';
import { levelsAddress, templateProblem, textsIn } from './template.ts';
import { parseUrl, urlProblem } from './url.ts';

const MAX_BATCH = 10_000;
const DEFAULT_BATCH = 1000;
const DEFAULT_INFLUX_BATCH = 5000;
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const OWN_HEADERS = /^(content-length|content-encoding|transfer-encoding|connection|upgrade|expect)$/i;

const template = checked(templateProblem);
const size = z.int().min(1).max(MAX_BATCH);
const wait = duration({ max: 8.64e7 });

const batchSchema = z.union([
  size.transform((count) => ({ size: count, wait: undefined })),
  wait.transform((ms) => ({ size: undefined, wait: ms })),
  z.strictObject({
    size: size.optional().describe('The most messages in one request.'),
    wait: wait.optional().describe('How long a message may wait for others. Default: not at all.'),
  }),
]);

const fields = z.strictObject({
  url: checked(urlProblem).describe('Where to send. Its path and query may hold placeholders such as `{subject}`.'),
  method: choice('POST', 'PUT', 'PATCH', 'DELETE', 'GET').default('POST').describe('A GET has no body.'),
  headers: z.record(z.string(), template).default({}).describe('Request headers. A value may hold placeholders.'),
  username: z.string().optional().describe('For HTTP basic authentication.'),
  password: z.string().optional().describe('Its password.'),
  format: choice('json', 'raw', 'ndjson', 'influx')
    .default('json')
    .describe("`json`: the stream's event. `raw`: the payload. `ndjson`: an event a line. `influx`: line protocol."),
  body: z
    .union([z.string(), z.record(z.string(), z.unknown()), z.array(z.unknown())])
    .optional()
    .describe('Sent in place of the event, with its placeholders filled: text, or a mapping that is sent as JSON.'),
  escape: choice('none', 'html', 'markdown')
    .optional()
    .describe("How values in `body` are kept from being markup. Default: as Slack or Telegram's `parse_mode` needs."),
  measurement: template.min(1).optional().describe('For `influx`: the measurement. Default: `{subject}`.'),
  tags: z
    .record(z.string(), template)
    .optional()
    .describe('For `influx`: the tags. Default: `subject`, unless the measurement holds it.'),
  batch: batchSchema
    .optional()
    .describe('Several messages a request: a count, a time to wait, or both. On by itself for `ndjson` and `influx`.'),
  gzip: z.boolean().default(false).describe('Compress each body.'),
  timeout: duration().prefault('15s').describe('How long one request may take.'),
  tls: tlsSchema,
});

const options = fields.transform(({ batch, ...rest }) => {
  const usual = rest.format === 'influx' ? DEFAULT_INFLUX_BATCH : DEFAULT_BATCH;
  const batches = batch !== undefined || rest.format === 'influx' || rest.format === 'ndjson';
  return { ...rest, batch: batches ? { size: batch?.size ?? usual, wait: batch?.wait ?? 0 } : undefined };
});

export type WebhookOptions = z.output<typeof options>;

type Fault = (key: string, problem: string | false | undefined, below?: string) => void;

function checkBody({ body, format, batch, method, headers, escape: escaping }: WebhookOptions, fault: Fault): void {
  const type = contentTypeIn(headers);
  fault('batch', batch && format === 'raw' && 'raw payloads cannot share a request; use format: ndjson');
  fault(
    'method',
    method === 'GET' && (batch || body !== undefined) && 'a GET has no body, so it takes no body or batch',
  );
  fault('escape', escaping && body === undefined && 'it applies to body, which is not set');
  if (body === undefined) return;
  fault('body', (format === 'raw' || format === 'influx') && `give body or format: ${format}, not both`);
  fault('body', textsIn(body).map(templateProblem).find(Boolean) ?? bodyProblem(body, type));
  fault('body', batch && !isJsonBody(body, type) && 'only a JSON body can be sent in batches');
}

function checkInflux({ format, measurement, tags, url }: WebhookOptions, fault: Fault): void {
  if (format !== 'influx') {
    fault('measurement', measurement !== undefined && 'it needs format: influx');
    fault('tags', tags && 'they need format: influx');
    return;
  }
  const precision = parseUrl(url).searchParams.get('precision') ?? 'ns';
  fault('url', !PRECISIONS.has(precision) && 'its precision must be ns, us, ms or s');
  for (const name of Object.keys(tags ?? {}))
    fault('tags', /^(time|_field|_measurement|)$/.test(name) && 'InfluxDB takes no tag of this name', name);
}

function check({ options: written }: SenderConfig<WebhookOptions>, report: Report): void {
  const fault: Fault = (key, problem, below) => {
    if (problem) report(below === undefined ? ['options', key] : ['options', key, below], problem);
  };
  for (const name of Object.keys(written.headers)) {
    fault('headers', !HEADER_NAME.test(name) && 'a header name has no spaces, colons or accents', name);
    fault('headers', OWN_HEADERS.test(name) && 'the gateway sets this header itself', name);
  }
  checkBody(written, fault);
  checkInflux(written, fault);
  checkTls(written.tls, undefined, report, ['options']);
  fault(
    'url',
    expectsTls(written.tls) && /^http:/i.test(written.url) && 'the tls block would go unused: write https://',
  );
}

const sender = {
  options,
  kind: 'remote',
  check,
  secrets: secretsOf,
  forPeople: ({ body }: WebhookOptions): boolean => body !== undefined,
  impliedAddress: ({ url, headers, body, measurement, tags }: WebhookOptions): string =>
    levelsAddress([url, headers, body, measurement, tags]),
} as const;

export const spec: TransportSpec = { sender };
