import * as z from 'zod';
import { apiKey, byteSize, choice, duration } from '../../core/fields.ts';
import { servesBeyondLoopback } from '../../http/addresses.ts';
import { DEFAULT_STREAM_SETTINGS as DEFAULTS } from '../../stream/settings.ts';
import { credentialsUri } from '../credentials-schema.ts';
import type { ReceiverConfig, Report, SenderConfig, Surroundings, TransportSpec } from '../spec.ts';
import { receiverPath, senderPath } from './paths.ts';

const MIB = 1024 * 1024;
const RESERVED_PATH = /^\/(api\/v1\/(admin|monitor|console|history|openapi\.json)(\/|$)|metrics\/?$)/;

const path = (): z.ZodOptional<z.ZodString> =>
  z
    .string()
    .regex(/^(\/[^\s/?#%{}]+)+\/?$|^\/$/, 'expected a path such as /events/temperature (no spaces, ?, #, % or braces)')
    .refine((text) => !RESERVED_PATH.test(text), "this path belongs to the gateway's own API")
    .optional();

const receiverOptions = z.strictObject({
  path: path().describe('Where to POST. The default is `/transport/http/receivers/ID/messages`.'),
  api_key: apiKey().optional().describe('The key that publishers must give.'),
  credentials_uri: credentialsUri(),
  public: z
    .boolean()
    .prefault(false)
    .describe('Lets anyone publish with no key on a listener beyond loopback, or through a proxy.'),
  format: choice('envelope', 'raw', 'form')
    .prefault('envelope')
    .describe(
      '`envelope`: JSON with `subject` and `payload`. `raw`: the body is the payload. `form`: a form or a query becomes JSON.',
    ),
  max_body_size: byteSize({ max: 64 * MIB })
    .prefault('1MiB')
    .describe('A larger body is refused with 413.'),
  dedup_window: z
    .int()
    .min(0)
    .max(1_000_000)
    .prefault(4096)
    .describe('How many `Idempotency-Key` values are remembered. 0 turns this off.'),
  max_dispatch_duration: duration()
    .prefault('5m')
    .describe('A request whose message is not delivered or stored in this time is answered with 504.'),
});

const senderOptions = z.strictObject({
  mode: choice('sse').prefault('sse').describe('Server-Sent Events, the only mode.'),
  path: path().describe('Where to GET the stream. The default is `/transport/http/senders/ID/events`.'),
  api_key: apiKey().optional().describe('The key that readers must give. Absent: the stream is open.'),
  credentials_uri: credentialsUri(),
  heartbeat_interval: duration({ min: 10 })
    .prefault(`${DEFAULTS.heartbeat_interval / 1000}s`)
    .describe('How often each reader gets a heartbeat.'),
  write_timeout: duration({ min: 10 })
    .prefault(`${DEFAULTS.write_timeout / 1000}s`)
    .describe('A reader that takes nothing for this long, with data waiting, is disconnected.'),
  max_clients: z.int().min(1).prefault(DEFAULTS.max_clients).describe('The most readers at once.'),
  compress: z.boolean().prefault(DEFAULTS.compress).describe('Sends gzip to readers that accept it, as browsers do.'),
  replay_buffer_size: byteSize({ min: 4096, max: 1024 * MIB })
    .optional()
    .describe('Memory for readers that resume or lag. The default is 8MiB, or a share of 32MiB among more streams.'),
  snapshot_max_subjects: z
    .int()
    .min(0)
    .max(1_000_000)
    .prefault(DEFAULTS.snapshot_max_subjects)
    .describe('The most subjects in the snapshot. 0 keeps none.'),
  snapshot_max_size: byteSize({ max: 1024 * MIB })
    .prefault(`${DEFAULTS.snapshot_max_size / MIB}MiB`)
    .describe('The most bytes of events in the snapshot.'),
});

export type HttpReceiverConfig = ReceiverConfig<z.output<typeof receiverOptions>>;
export type SseSenderConfig = SenderConfig<z.output<typeof senderOptions>>;

/** For a config's receivers, or its senders: the id of the first at each path. */
const owners = new WeakMap<object, Map<string, string>>();

function checkPathIsFree<Part extends { id: string; transport: string }>(
  part: Part,
  siblings: readonly Part[],
  pathOf: (part: Part) => string,
  report: Report,
): void {
  const place = (one: Part): string => pathOf(one).replace(/\/$/, '');
  if (!owners.has(siblings)) {
    const served = siblings.filter(({ transport }) => transport === 'http').reverse();
    owners.set(siblings, new Map(served.map((one) => [place(one), one.id])));
  }
  const owner = owners.get(siblings)?.get(place(part)) ?? part.id;
  if (owner !== part.id) report(['options', 'path'], `"${owner}" already has the path ${pathOf(part)}`);
}

function checkReceiver(receiver: HttpReceiverConfig, report: Report, config: Surroundings): void {
  checkPathIsFree(receiver, config.receivers as HttpReceiverConfig[], receiverPath, report);
  const place = receiverPath(receiver).replace(/\/$/, '');
  const stream =
    receiver.options.format === 'form' &&
    (config.senders as SseSenderConfig[]).find(
      (sender) => sender.transport === 'http' && senderPath(sender).replace(/\/$/, '') === place,
    );
  if (stream) {
    report(['options', 'path'], `a form receiver also answers GET, so it cannot share its path with "${stream.id}"`);
  }
  const { api_key, credentials_uri, public: open } = receiver.options;
  if (api_key || credentials_uri || open || !servesBeyondLoopback(config.http)) return;
  report(
    ['options'],
    'HTTP listens beyond loopback, so this receiver needs an api_key, or public: true to let anyone publish',
  );
}

function checkSender(sender: SseSenderConfig, report: Report, config: Surroundings): void {
  checkPathIsFree(sender, config.senders as SseSenderConfig[], senderPath, report);
}

export const spec: TransportSpec = {
  receiver: { options: receiverOptions, whenFull: 'refuse', check: checkReceiver },
  sender: { options: senderOptions, kind: 'stream', check: checkSender },
};
