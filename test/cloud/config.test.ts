import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { loadConfig } from '../../src/config/load.ts';
import { fromBroker, pipeline, toStream } from '../support/uplink-configs.ts';

const sessions = (transport, session) => (session ? [{ id: 's', transport, options: { session } }] : []);
const part = (id, transport, options, session) => ({ id, options, ...(session ? { session_id: 's' } : { transport }) });
const sending = (transport, options, session = undefined, address = 'q') =>
  pipeline(
    [fromBroker(), { sessions: sessions(transport, session), senders: [part('out', transport, options, session)] }],
    { address },
  );
const receiving = (transport, options, session = undefined) =>
  pipeline([
    { sessions: sessions(transport, session), receivers: [part('in', transport, options, session)] },
    toStream(),
  ]);

const rabbit = { broker_url: 'amqp://rabbit.lan' };
const artemis = { address: 'amqp://artemis.lan' };
const half = { tls: { cert_file: 'client.pem' } };
const link = { sender: { address: 'q' } };

test.each([
  [sending('pulsar', { server: 'pulsar://pulsar.lan:6650' }), 'write ws://pulsar.lan:8080'],
  [sending('pulsar', { server: 'pulsar+ssl://pulsar.lan:6651' }), 'write wss://pulsar.lan:8443'],
  [sending('pulsar', { tls: { enable: true } }), 'write wss://'],
  [sending('pulsar', { certFile: 'client.pem' }), 'write tls.cert_file'],
  [sending('pulsar', {}, undefined, 'a/b'), 'TENANT/NAMESPACE/NAME'],
  [receiving('pulsar', { subscriptionName: 'edge' }), 'subscription_name'],
  [receiving('pulsar', { subscription_type: 'Broadcast' }), 'KeyShared'],
  [receiving('pulsar', {}), 'at least one entry in topics'],
  [sending('sqs', {}), 'give queue_url or queue_name'],
  [sending('sqs', { queue_name: 'q.fifo', delay_seconds: 5 }), 'FIFO queue takes no delay'],
  [sending('sqs', { queue_name: 'q', batch_size: 11 }), '10'],
  [sending('sqs', { queue_name: 'q', access_key_id: 'key' }), 'together'],
  [sending('sqs', { queue_name: 'q' }, undefined, '{subject}'), 'takes no {placeholder}'],
  [receiving('sqs', { queue_name: 'q', wait_time_seconds: 21 }), '20'],
  [receiving('sqs', { queue_name: 'q', poll_backoff_max: '10ms' }), 'at least poll_backoff_initial'],
  [sending('amqp091', {}, { broker_url: 'tcp://rabbit.lan' }), 'expected amqp://'],
  [sending('amqp091', { sender: { mandatory: false } }, rabbit), 'allow_unroutable_drop'],
  [receiving('amqp091', {}, rabbit), 'name the queue'],
  [receiving('amqp091', { receiver: { queue_name: 'q', prefetch_size: 4096 } }, rabbit), 'use prefetch_count'],
  [receiving('amqp091', { receiver: { queue_name: 'q', auto_ack: true } }, rabbit), 'loses messages'],
  [sending('amqp10', link, { ...artemis, username: 'me', password: 'secret' }), 'allow_insecure_plain'],
  [sending('amqp10', link, { ...artemis, sasl_mechanism: 'EXTERNAL' }), 'needs a client certificate'],
  [sending('amqp10', link, artemis, 'other'), 'write its address, q'],
  [receiving('amqp10', { receiver: { address: 'q', durability_mode: 1 } }, artemis), 'container_id'],
  [sending('amqp10', link, { ...artemis, ...half }), 'its key must be given together'],
  [sending('amqp091', {}, { ...rabbit, ...half }), 'its key must be given together'],
  [sending('pulsar', { server: 'wss://pulsar.lan', ...half }), 'its key must be given together'],
  [sending('sqs', { queue_name: 'q', ...half }), 'its key must be given together'],
  [receiving('amqp091', { receiver: { queue_name: 'q', prefetch_count: 65_536 } }, rabbit), '65535'],
  [receiving('amqp10', { receiver: { address: 'q', link_credit: 65_536 } }, artemis), '65535'],
  [receiving('pulsar', { receiver_queue_size: 1001 }), '1000'],
  [sending('pulsar', {}, undefined, 't'.repeat(1025)), '1024 characters'],
  [sending('sqs', { queue_name: 'q', delay_seconds: 901 }), '900'],
])('mistake %# is named: $1', async (config, cause) => {
  const error = await loadConfig(stringify(config), { file: 'bridge.yaml', secrets: 'skip' }).catch((error) => error);
  expect(error.problems?.map(({ message }) => message).join('\n')).toContain(cause);
});
