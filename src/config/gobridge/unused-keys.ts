import * as z from 'zod';
import { qos } from '../../core/fields.ts';
import type { UnusedKeys } from '../reader.ts';

/** A key that is accepted and has nothing to do here. The reason goes into the reference. */
export function needless(reason: string, value: z.ZodType = z.unknown()): z.ZodOptional {
  return value.optional().describe(`Accepted, and needless here: ${reason}.`);
}

/** A key that would change behaviour and is not supported. */
export function refused(reason: string): z.ZodOptional {
  return z.never(`not supported: ${reason}`).optional().describe(`Refused: ${reason}.`);
}

function refusedUnless(value: string | number | boolean, reason: string): z.ZodOptional {
  return z.literal(value, `not supported: ${reason}`).optional().describe(`Refused unless \`${value}\`: ${reason}.`);
}

const NO_CLUSTERS = 'there are no clusters; gateways scale out through a broker';
const alwaysAcknowledged = needless('every message is acknowledged after delivery');
const staysStored = needless('what an outbox has not sent stays stored');
const alwaysDelivered = 'a stream with no readers always counts as delivered';
const pulsarCertificate = {
  'options.certFile': refused('write tls.cert_file'),
  'options.certKeyFile': refused('write tls.key_file'),
};

/** Keys that files written for GoBridge may hold, by section or by kind of part. None reaches the resolved config. */
export const UNUSED_KEYS: Readonly<Record<string, UnusedKeys>> = {
  bridge: {
    deployment_mode: refusedUnless('standalone', NO_CLUSTERS),
    cluster: refused(NO_CLUSTERS),
    instance_id: needless('there is one instance'),
    per_record_drain_timeout: staysStored,
    max_drain_timeout: staysStored,
  },
  'mqtt session': {
    'options.session.assert_stable_client_identity': needless(
      'a persistent session refuses `client_id_suffix: nonce` regardless',
    ),
    'options.session.unmatched_grace': needless(
      'messages left over from a removed filter are recognised whenever they arrive',
    ),
    'options.session.ingress_memory_budget_bytes': needless(
      "incoming messages are bounded by the route's window and a fixed read-ahead",
    ),
  },
  'broker receiver': { 'topics.qos': needless('a message keeps the QoS that it was published with', qos) },
  'http sender': {
    'options.client_buffer_size': needless('a slow reader catches up from the replay buffer, which all readers share'),
    'options.at_most_once_accept_loss': needless(alwaysDelivered),
    'options.fail_on_zero_delivery': refusedUnless(false, alwaysDelivered),
    'options.redirect_endpoint': refused('it belongs to clusters'),
  },
  'sqs receiver': {
    'options.poison_max_receives': needless(
      'every SQS message can be read, and one that cannot be delivered is dead-lettered',
    ),
    'options.poison_drop_without_dlq': needless('no message is deleted unread'),
  },
  'pulsar receiver': { ...pulsarCertificate, 'topics.qos': alwaysAcknowledged },
  'pulsar sender': pulsarCertificate,
  'amqp091 receiver': {
    'options.receiver.prefetch_size': refusedUnless(
      0,
      'RabbitMQ closes the connection on any prefetch_size but 0; use prefetch_count',
    ),
    'options.receiver.auto_ack': refused('it loses messages; they are acknowledged after delivery'),
    'topics.qos': alwaysAcknowledged,
  },
  'amqp091 sender': {
    'options.sender.immediate': refused('RabbitMQ does not implement it'),
    'options.publisher.exchange': needless('`sender.exchange` names the exchange'),
  },
  'amqp10 session': {
    'options.session.connection_monitor_fallback': needless(
      'a lost connection is noticed at once, or by `idle_timeout`',
    ),
  },
};
