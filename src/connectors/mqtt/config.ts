import * as z from 'zod';
import { byteSize, checked, choice, duration, qos } from '../../core/fields.ts';
import { credentialsUri } from '../credentials-schema.ts';
import { publishFlagFields } from '../publish-flags-schema.ts';
import { reconnectFields } from '../reconnect-schema.ts';
import type { ReceiverConfig, SenderConfig, SessionConfig } from '../spec.ts';
import { tlsSchema } from '../tls-schema.ts';
import { brokerUrlProblem } from './broker-url.ts';
import { MAX_IN_FLIGHT } from './limits.ts';
import { publishProblem, subscribeProblem } from './topics.ts';

const mqttString = z.string().refine((text) => Buffer.byteLength(text) <= 65_535, 'must be at most 65535 bytes');

const announcement = z.strictObject({
  topic: checked(publishProblem).describe('Where it is published.'),
  payload: mqttString.default('').describe('Its text.'),
  qos: qos.default(0).describe('Its QoS.'),
  retain: z.boolean().default(false).describe('Whether the broker retains it.'),
});

const session = z.strictObject({
  broker_url: checked(brokerUrlProblem)
    .optional()
    .describe(
      'The broker: `tcp://` or `mqtt://`; `mqtts://`, `ssl://`, `tls://`, `tcps://` or `mqtt+ssl://`; `ws://`; `wss://`.',
    ),
  broker_urls: z
    .array(checked(brokerUrlProblem))
    .min(1)
    .optional()
    .describe('In place of `broker_url`, brokers to try in turn. A persistent session has only one.'),
  client_id: mqttString
    .min(1)
    .describe('The name by which the broker knows this session. No two clients may share one.'),
  client_id_suffix: choice('gateway', 'hostname', 'nonce')
    .optional()
    .describe(
      "So that boxes can share a file, appends random letters kept in the state folder (`gateway`), the box's host name, or random letters chosen at each start.",
    ),
  protocol_version: choice('v5', 'v3.1.1')
    .optional()
    .describe('Unset: MQTT 5, or 3.1.1 with a broker that answers that it does not speak 5.'),
  message_id: choice('random', 'content_hash')
    .default('random')
    .describe('The id of a message that brings none. `content_hash`, of topic and payload, is the same on redelivery.'),
  keep_alive: z
    .int()
    .min(0)
    .max(65_535)
    .default(30)
    .describe('Seconds between pings. A silent broker is left within twice this.'),
  connect_timeout: duration().prefault('30s').describe('How long an attempt to connect may take.'),
  reconnect_timeout: duration()
    .optional()
    .describe('The same for each attempt after the first. Unset: `connect_timeout`.'),
  reconcile_timeout: duration()
    .prefault('30s')
    .describe('How long the broker may take to answer a change of subscriptions.'),
  ...reconnectFields('500ms', '10s'),
  clean_start: z.boolean().default(false).describe("Discard the broker's stored session each time the gateway starts."),
  session_expiry_interval: z
    .int()
    .min(0)
    .max(0xffff_ffff)
    .default(0)
    .describe('Seconds for which the broker keeps the session while the gateway is away. 0: a day if persistent.'),
  receive_maximum: z
    .int()
    .min(1)
    .max(65_535)
    .optional()
    .describe("How many unacknowledged messages an MQTT 5 broker may send. Unset: the route's `max_in_flight`."),
  max_payload_bytes: byteSize({ max: 64 * 1024 * 1024 })
    .prefault('1MiB')
    .describe('A larger incoming message goes to the dead letters.'),
  no_local: z.boolean().default(false).describe('Ask the broker not to send back what this session publishes.'),
  username: mqttString.optional().describe('The login.'),
  password: mqttString.optional().describe("The login's password."),
  allow_plaintext_credentials: z
    .boolean()
    .default(false)
    .describe('Allow a login without TLS to a broker on another machine.'),
  max_rate: z
    .number()
    .min(1)
    .optional()
    .describe(
      "The most publishes a second. Unset: 100 for AWS IoT Core, and otherwise found from the broker's refusals.",
    ),
  birth: announcement.optional().describe('What the gateway publishes first on each connection.'),
  will: announcement
    .optional()
    .describe('What the broker publishes if the gateway vanishes. With a `birth`, a clean stop publishes it too.'),
  tls: tlsSchema,
});

export const sessionOptions = z.strictObject({
  session: session.describe('The connection to the broker.'),
  credentials_uri: credentialsUri(),
});

const subscription = z.strictObject({
  no_local: z.boolean().default(false).describe("MQTT 5: as the session's `no_local`, for this topic alone."),
  qos_recheck_interval: duration({ min: 0 })
    .prefault('1h')
    .describe('How often to ask again when the broker grants a lower QoS. `0s`: never.'),
  retain_as_published: z
    .boolean()
    .default(false)
    .describe("MQTT 5: keep the publisher's retain flag on live messages too, for `retain: source`."),
});

export const topic = z.strictObject({
  topic: checked(subscribeProblem).describe('An MQTT filter, or `$share/GROUP/FILTER`.'),
  qos: qos.default(1).describe('With 0 the broker keeps and resends nothing. 2 is subscribed as 1: at least once.'),
  options: z
    .strictObject({ subscription: subscription.prefault({}).describe('Options of this subscription.') })
    .prefault({})
    .describe('Options of this topic.'),
});

const sender = z.strictObject({
  default_topic: checked(publishProblem)
    .optional()
    .describe('The topic for a binding with no address. Unset: the subject.'),
  ...publishFlagFields,
  metadata: choice('full', 'lean', 'none')
    .default('full')
    .describe(
      "How MQTT 5 carries a message's id and time: in readable user properties, in one short one, or not at all.",
    ),
  batch: duration({ max: 86_400_000 })
    .optional()
    .describe('Gather messages in the outbox for this long, and send them compressed. The broker must be a gateway.'),
  max_in_flight: z
    .int()
    .min(1)
    .max(MAX_IN_FLIGHT)
    .default(MAX_IN_FLIGHT)
    .describe(
      "The most messages that an outbox sends ahead of acknowledgement. A slow link or the broker's own limit lowers it.",
    ),
  timeout: duration().prefault('30s').describe('Connect afresh when the broker acknowledges nothing for this long.'),
  throttle_retry_after: duration()
    .prefault('500ms')
    .describe('How long to send nothing after the broker says that a quota is exceeded.'),
});

export const senderOptions = z.strictObject({ sender: sender.prefault({}).describe('How messages are published.') });

export type MqttSessionOptions = z.output<typeof session>;
export type Announcement = z.output<typeof announcement>;
export type MqttTopic = z.output<typeof topic>;
export type MqttPublishOptions = z.output<typeof sender>;
export type MqttSessionConfig = SessionConfig<z.output<typeof sessionOptions>>;
export type MqttReceiverConfig = ReceiverConfig<unknown, MqttTopic>;
export type MqttSenderConfig = SenderConfig<z.output<typeof senderOptions>>;
