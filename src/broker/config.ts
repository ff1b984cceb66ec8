import * as z from 'zod';
import { address, byteSize, checked, duration } from '../core/fields.ts';
import { grantProblem, MAX_FILTERS } from './logins/filters.ts';

const LARGEST_MQTT_PACKET = 268_435_455;
/** Zigbee2MQTT's list of devices passes 1 MB on a large network. */
const USUAL_PACKET_LIMIT = 4 * 1024 * 1024;
const LONGEST_SESSION_MS = 3650 * 8.64e7;
const TLS_LISTENERS = ['tls_listen', 'wss_listen', 'amqp10_tls_listen', 'amqp091_tls_listen'] as const;

const tlsSchema = z.strictObject({
  cert_file: z.string().min(1).describe("A PEM file with the broker's certificate and its chain."),
  key_file: z.string().min(1).describe("A PEM file with the certificate's private key."),
  client_ca_file: z
    .string()
    .min(1)
    .optional()
    .describe(
      'A PEM file of the authorities that sign client certificates. A signed common name logs in as that user.',
    ),
  require_client_cert: z.boolean().default(false).describe('Refuse TLS clients that have no signed certificate.'),
});

const addressOrOff = z
  .string('expected HOST:PORT, such as 0.0.0.0:1883, or off')
  .meta({ title: 'address' })
  .transform((text) => (text.toLowerCase() === 'off' ? undefined : text))
  .pipe(address().optional());

const filters = z.array(checked(grantProblem)).max(MAX_FILTERS);

const anonymousSchema = z
  .strictObject({
    publish: filters.optional().describe('The topic filters that they may publish to. `%c` stands for the client id.'),
    subscribe: filters.optional().describe('The topic filters that they may receive.'),
    deny: filters.default([]).describe('Topics that they may neither publish nor receive.'),
  })
  .transform(({ publish, subscribe, deny }) => {
    const unlisted = publish || subscribe ? [] : ['#'];
    return { publish: publish ?? unlisted, subscribe: subscribe ?? unlisted, deny };
  });

const fields = z.strictObject({
  listen: addressOrOff.prefault('127.0.0.1:1883').describe('MQTT over TCP, without encryption. `off` closes it.'),
  tls_listen: address().optional().describe('MQTT over TLS. Needs `tls`.'),
  ws_listen: address().optional().describe('MQTT over WebSocket, on any path.'),
  wss_listen: address().optional().describe('MQTT over WebSocket with TLS. Needs `tls`.'),
  amqp10_listen: address().optional().describe('AMQP 1.0, for queues.'),
  amqp10_tls_listen: address().optional().describe('AMQP 1.0 over TLS. Needs `tls`.'),
  amqp091_listen: address().optional().describe('AMQP 0.9.1, for queues.'),
  amqp091_tls_listen: address().optional().describe('AMQP 0.9.1 over TLS. Needs `tls`.'),
  tls: tlsSchema.optional().describe('The certificate of the TLS listeners. Files are relative to bridge.yaml.'),
  allow_anonymous: z
    .boolean()
    .optional()
    .describe(
      'Admit clients that give no user name, or an unknown one. When absent, listeners on loopback admit those that give none, unless a proxy forwarded them.',
    ),
  anonymous: anonymousSchema.optional().describe('The topics of anonymous clients. When absent, they may use all.'),
  max_packet_size: byteSize({ min: 128, max: LARGEST_MQTT_PACKET })
    .prefault('4MiB')
    .describe(
      'The largest packet that a client may send. The default gives way to half of a smaller `max_client_buffer`.',
    ),
  max_connections: z
    .int()
    .min(1)
    .default(2000)
    .describe('Open connections, over all listeners. One by TLS or WebSocket counts as two.'),
  connect_timeout: duration().prefault('10s').describe('How long a new connection has to ask to log in.'),
  max_keepalive: duration({ min: 1000, max: 65_535_000 })
    .optional()
    .describe('MQTT 5 clients that ask for a longer keepalive, or for none, are told to use this one.'),
  sys_interval: duration({ min: 1000 }).prefault('10s').describe('How often the `$SYS/broker/` topics are updated.'),
  max_login_failures: z
    .int()
    .min(1)
    .default(10)
    .describe('Failed logins a minute for one user from one address. An address has ten times as many in all.'),
  max_subscriptions: z.int().min(1).default(10_000).describe('Topic filters for each session.'),
  max_client_buffer: byteSize({ min: 65_536 })
    .prefault('16MiB')
    .describe('Memory held for a client that is not keeping up. Past it, the client is disconnected.'),
  max_receive_buffer: byteSize({ min: 65_536 })
    .prefault('8MiB')
    .describe(
      'Memory for all that MQTT clients have sent and that is not yet acknowledged. Past it, senders wait. AMQP clients have as much again.',
    ),
  max_send_buffer: byteSize({ min: 65_536 })
    .prefault('24MiB')
    .describe(
      'Memory held for all MQTT subscribers together, and at least `max_client_buffer`. Past it, the furthest behind are disconnected.',
    ),
  max_session_memory: byteSize({ min: 1024 })
    .prefault('40MiB')
    .describe('Memory for all sessions, with their subscriptions and wills. Past it, new ones are refused.'),
  max_sessions: z.int().min(0).default(10_000).describe('Persistent sessions, connected or not.'),
  max_session_expiry: duration({ min: 1000, max: LONGEST_SESSION_MS })
    .prefault('30d')
    .describe('The longest that a persistent session waits for its client, in running time.'),
  max_backlog_size: byteSize({ min: 1024 })
    .prefault('16MiB')
    .describe("Stored messages for each persistent session. Past it, that session's oldest are dropped."),
  max_retained_size: byteSize({ min: 0 })
    .prefault('40MiB')
    .describe(
      'All retained messages together. Past it, a message that needs more room is delivered, and not retained.',
    ),
});

export type BrokerConfig = z.output<typeof fields>;
export type BrokerTls = z.output<typeof tlsSchema>;

function fitPacketLimit(broker: BrokerConfig): BrokerConfig {
  if (broker.max_packet_size !== USUAL_PACKET_LIMIT) return broker;
  return { ...broker, max_packet_size: Math.min(USUAL_PACKET_LIMIT, Math.floor(broker.max_client_buffer / 2)) };
}

export const brokerSchema = fields.overwrite(fitPacketLimit).superRefine((broker, context) => {
  const report = (path: string[], message: string): void => context.addIssue({ code: 'custom', path, message });
  for (const key of TLS_LISTENERS) {
    if (broker[key] && !broker.tls) report([key], 'needs a certificate: add broker.tls');
  }
  if (broker.tls && !TLS_LISTENERS.some((key) => broker[key])) {
    report(['tls'], `no listener uses it, and listen stays unencrypted: add one of ${TLS_LISTENERS.join(', ')}`);
  }
  if (broker.tls?.require_client_cert && !broker.tls.client_ca_file) {
    report(['tls', 'require_client_cert'], 'needs client_ca_file');
  }
  if (broker.max_client_buffer < 2 * broker.max_packet_size) {
    report(['max_client_buffer'], 'must be at least twice max_packet_size');
  }
});
