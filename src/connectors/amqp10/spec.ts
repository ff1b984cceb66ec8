import * as z from 'zod';
import { byteSize, choice, duration } from '../../core/fields.ts';
import { BROKER_URL_HINT, parseBrokerUrl } from '../amqp/broker-url.ts';
import { sessionFields } from '../amqp/session-schema.ts';
import { credentialsUri } from '../credentials-schema.ts';
import { maxPayloadBytes } from '../oversized-schema.ts';
import type { ReceiverConfig, Report, SenderConfig, SessionConfig, TransportSpec } from '../spec.ts';
import { checkTls, expectsTls } from '../tls.ts';
import { loginProblem } from './login.ts';

const sessionOptions = z.strictObject({
  credentials_uri: credentialsUri(),
  session: z
    .strictObject({
      address: z
        .string()
        .refine((url) => parseBrokerUrl(url) !== undefined, BROKER_URL_HINT)
        .describe('`amqp://HOST:PORT`, or `amqps://…` for TLS.'),
      vhost: z.string().min(1).optional().describe("The host name in the open frame; `vhost:NAME` picks RabbitMQ's."),
      container_id: z.string().min(1).optional().describe('The name of this client. Default: random for each run.'),
      idle_timeout: duration({ min: 2000 }).prefault('2m').describe('How long the broker may be silent.'),
      max_frame_size: byteSize({ min: 512, max: 0xffff_ffff })
        .prefault(65_536)
        .describe('The largest frame to accept. A larger message arrives in several.'),
      link_close_timeout: duration().prefault('5s').describe('How long to wait for the broker to confirm a close.'),
      sasl_mechanism: choice('', 'plain', 'external', 'anonymous')
        .prefault('')
        .describe('How to log in. Default: `plain` with a username, otherwise `anonymous`.'),
      allow_insecure_plain: z.boolean().default(false).describe('Send a password to another host without TLS.'),
      ...sessionFields,
    })
    .describe('The connection.'),
});

const ROUTINGS = ['anycast', 'multicast'] as const;

const terminusFields = {
  durability_mode: z
    .literal([0, 1, 2])
    .default(0)
    .describe(
      'What the broker keeps of the link while it is away: 0 nothing, 1 its configuration, 2 its messages too.',
    ),
  routing: z
    .union(
      [choice(...ROUTINGS), z.literal([0, 1]).transform((index) => ROUTINGS[index])],
      'expected anycast or multicast',
    )
    .prefault('anycast')
    .describe('`anycast` asks for a queue and `multicast` for a topic, by the capabilities that Artemis reads.'),
};

const receiverOptions = z.strictObject({
  receiver: z
    .strictObject({
      address: z.string().min(1).describe('The queue or topic to read, as the broker spells it.'),
      max_payload_bytes: maxPayloadBytes('16MiB'),
      link_credit: z
        .int()
        .min(0)
        .max(65_535)
        .default(0)
        .describe("How many messages may be unsettled. 0: the route's `max_in_flight`."),
      subscription_name: z
        .string()
        .min(1)
        .optional()
        .describe("The link's name. Default: the receiver's id if durable, otherwise random."),
      ...terminusFields,
    })
    .describe('The receiving link.'),
});

const senderOptions = z.strictObject({
  sender: z
    .strictObject({
      address: z.string().min(1).describe('The queue or topic to write, as the broker spells it.'),
      timeout: duration().prefault('30s').describe('How long the broker may settle nothing before it counts as down.'),
      durable: z.boolean().default(true).describe('Ask the broker to write messages to its disk.'),
      ...terminusFields,
    })
    .describe('The sending link.'),
});

export type Amqp10SessionOptions = z.output<typeof sessionOptions>;
export type Amqp10ReceiverOptions = z.output<typeof receiverOptions>;
export type Amqp10SenderOptions = z.output<typeof senderOptions>;

function checkSession({ options }: SessionConfig<Amqp10SessionOptions>, report: Report): void {
  // A credentials file may hold the rest; the same check runs once it has been read.
  if (options.credentials_uri !== undefined) return;
  const { session } = options;
  const url = parseBrokerUrl(session.address);
  if (!url) return;
  checkTls(session.tls, undefined, report, ['options', 'session']);
  const problem = loginProblem(session, {
    host: url.host,
    username: session.username ?? url.username,
    secure: url.secure || expectsTls(session.tls),
    hasCertificate: Boolean(session.tls.cert_file ?? session.tls.cert_pem),
  });
  if (problem) report(['options', 'session'], problem);
}

export const spec: TransportSpec = {
  session: { options: sessionOptions, check: checkSession },
  receiver: {
    options: receiverOptions,
    whenFull: 'wait',
    check({ options, session_id }: ReceiverConfig<Amqp10ReceiverOptions>, report, config): void {
      const session = config.sessions.find(({ id }) => id === session_id) as
        | SessionConfig<Amqp10SessionOptions>
        | undefined;
      if (options.receiver.durability_mode === 0 || !session || session.options.session?.container_id) return;
      report(
        ['options', 'receiver', 'durability_mode'],
        `the broker finds a durable subscription by its container_id, so session ${session.id} needs one`,
      );
    },
  },
  sender: {
    options: senderOptions,
    kind: 'remote',
    checkAddress: (address, { options }: SenderConfig<Amqp10SenderOptions>) =>
      address === '' || address === options.sender.address
        ? undefined
        : `an amqp10 sender has one link, so leave this out or write its address, ${options.sender.address}`,
  },
};
