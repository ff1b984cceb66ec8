import * as z from 'zod';
import { byteSize, checked, choice, duration } from '../../core/fields.ts';
import { credentialsUri } from '../credentials-schema.ts';
import { maxPayloadBytes } from '../oversized-schema.ts';
import { reconnectFields } from '../reconnect-schema.ts';
import type { ReceiverConfig, Report, SenderConfig, TransportSpec } from '../spec.ts';
import { checkTls, expectsTls } from '../tls.ts';
import { tlsSchema } from '../tls-schema.ts';
import { parseTopic, TOPIC_HINT } from './topic.ts';

function serverProblem(text: string): string | undefined {
  const url = URL.parse(text);
  if (url?.protocol.startsWith('pulsar')) {
    const instead = url.protocol === 'pulsar:' ? `ws://${url.hostname}:8080` : `wss://${url.hostname}:8443`;
    return (
      `this connector uses Pulsar's WebSocket API, on the broker's web port: write ${instead} ` +
      '(a cluster also needs webSocketServiceEnabled=true in broker.conf)'
    );
  }
  if (!url || !/^(ws|http)s?:$/.test(url.protocol)) return 'expected ws://HOST:PORT or wss://HOST:PORT';
  return url.username || url.password || url.search || url.hash
    ? 'give a token in auth_token, not in the URL'
    : undefined;
}

const serverFields = {
  server: checked(serverProblem)
    .default('ws://localhost:8080')
    .describe("The broker's web port or a WebSocket proxy: `ws://HOST:PORT`, or `wss://…` for TLS."),
  auth_token: z
    .string()
    .trim()
    .regex(/^[!-~]+$/, 'a token has no spaces or line breaks')
    .optional()
    .describe('A JSON Web Token. With `credentials_uri`, the password there is the token.'),
  credentials_uri: credentialsUri(),
  tls: tlsSchema,
  keep_alive: duration({ min: 100 })
    .prefault('30s')
    .describe('How often to ping. Two silent intervals end a connection.'),
  connect_timeout: duration().prefault('30s').describe('How long one attempt to connect may take.'),
  ...reconnectFields('1s', '30s'),
};

const subscriptionName = z.string().regex(/^(?!\.\.?$)[^/\\\p{C}]+$/u, 'a subscription name holds no slash');
const subscriptionType = z.preprocess(
  (value) => (typeof value === 'string' ? value.replace(/[_-]/, '') : value),
  choice('Exclusive', 'Shared', 'Failover', 'KeyShared'),
);

const receiverOptions = z.strictObject({
  ...serverFields,
  subscription_name: subscriptionName.default('default').describe('The subscription of a topic that names none.'),
  subscription_type: subscriptionType.prefault('Shared').describe('How consumers share the subscription.'),
  receiver_queue_size: z
    .int()
    .min(1)
    .max(1000)
    .optional()
    .describe(
      "How many messages of each topic may be unacknowledged. Default: the route's `max_in_flight`, up to 1,000.",
    ),
  max_payload_bytes: maxPayloadBytes('8MiB'),
  nack_redelivery_delay: duration().prefault('5s').describe('How long Pulsar holds back a message that was refused.'),
});

const topic = z.strictObject({
  topic: z
    .string()
    .refine((name) => parseTopic(name) !== undefined, TOPIC_HINT)
    .describe('A topic. A short name is in `persistent://public/default/`.'),
  subscription_name: subscriptionName.optional().describe("This topic's subscription, in place of the receiver's."),
  subscription_type: subscriptionType.optional().describe("Its type, in place of the receiver's."),
});

const senderOptions = z.strictObject({
  ...serverFields,
  timeout: duration().prefault('30s').describe('How long the broker may confirm nothing before it counts as down.'),
  max_frame_size: byteSize({ min: 1024, max: 100 * 2 ** 20 })
    .prefault('1MiB')
    .describe("The broker's `webSocketMaxTextFrameSize`. A message that is larger in base64 is dead-lettered."),
});

export type ServerOptions = z.output<z.ZodObject<typeof serverFields>>;
export type PulsarReceiverOptions = z.output<typeof receiverOptions>;
export type TopicOptions = z.output<typeof topic>;
export type PulsarSenderOptions = z.output<typeof senderOptions>;

function checkServer({ server, tls, credentials_uri }: ServerOptions, report: Report): void {
  checkTls(tls, credentials_uri, report, ['options']);
  if (expectsTls(tls) && /^(ws|http):/i.test(server)) {
    report(['options', 'server'], 'the tls block would go unused: write wss:// and the TLS port');
  }
}

export const spec: TransportSpec = {
  receiver: {
    options: receiverOptions,
    topic,
    whenFull: 'wait',
    check({ options, topics }: ReceiverConfig<PulsarReceiverOptions, TopicOptions>, report): void {
      checkServer(options, report);
      if (topics.length === 0) report([], 'a pulsar receiver needs at least one entry in topics');
    },
  },
  sender: {
    options: senderOptions,
    kind: 'remote',
    check: ({ options }: SenderConfig<PulsarSenderOptions>, report) => checkServer(options, report),
    checkAddress: (address) => (address.includes('{') || parseTopic(address) ? undefined : TOPIC_HINT),
  },
};
