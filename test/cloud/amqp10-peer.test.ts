// What RabbitMQ never does, shown against a scripted peer.
import { once } from 'node:events';
import rhea from 'rhea';
import { expect, test } from 'vitest';
import { connector } from '../../src/connectors/amqp10/index.ts';
import { spec } from '../../src/connectors/amqp10/spec.ts';
import { OutageError } from '../../src/core/errors.ts';
import { message, startParts } from '../support/connector-parts.ts';
import { cleanUp } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';

async function startPeer(handlers, options = {}) {
  const peer = rhea.create_container({ autoaccept: false });
  peer.on('receiver_open', ({ receiver }) => receiver.set_target(receiver.target));
  peer.on('sender_open', ({ sender }) => sender.set_source(sender.source));
  for (const [event, handler] of Object.entries({ disconnected() {}, error() {}, ...handlers }))
    peer.on(event, handler);
  const server = peer.listen({ host: '127.0.0.1', port: 0, ...options });
  await once(server, 'listening');
  cleanUp(() => server.close());
  return { session: { address: `amqp://127.0.0.1:${server.address().port}`, container_id: 'edge-1' } };
}

test('each outcome is sorted into done, dead letter, outage or a failed attempt', async () => {
  const outcomes = {
    accept: (delivery) => delivery.accept(),
    invalid: (delivery) => delivery.reject({ condition: 'amqp:invalid-field', description: 'no' }),
    full: (delivery) => delivery.reject({ condition: 'amqp:resource-limit-exceeded' }),
    release: (delivery) => delivery.release(),
    modify: (delivery) => delivery.modified({ delivery_failed: true }),
    settle: (delivery) => delivery.update(true),
  };
  const session = await startPeer(
    { message: ({ delivery, message }) => outcomes[message.body.content](delivery) },
    { receiver_options: { max_message_size: 1000, autoaccept: false } },
  );
  const { send } = await (await startParts(spec, connector, { session, sender: { sender: { address: 'q' } } })).up();
  const results = [];
  for (const payload of [...Object.keys(outcomes), 'x'.repeat(1000)]) {
    results.push(await send(message(payload)).catch((error) => error.code ?? error.name));
  }
  expect(results).toEqual([undefined, 'REJECTED', 'OutageError', 'Error', 'Error', 'Error', 'PAYLOAD_TOO_LARGE']);
});

test('a refused link is never up, and its cause is given', async () => {
  const refuse = ({ receiver }) => {
    receiver.set_target({});
    receiver.close({ condition: 'amqp:not-found', description: 'no such queue' });
  };
  const session = await startPeer({ receiver_open: refuse });
  const { links, downWith } = await startParts(spec, connector, { session, sender: { sender: { address: 'q' } } });
  const states = [];
  links.sender.watch(() => states.push(links.sender.state));
  await downWith(/amqp:not-found: no such queue/);
  expect(states).toEqual(['down']);
});

test('a link is up even if the peer does not repeat its terminus', async () => {
  const session = await startPeer({
    receiver_open: ({ receiver }) => receiver.set_target({}),
    message: ({ delivery }) => delivery.accept(),
  });
  const { send } = await (await startParts(spec, connector, { session, sender: { sender: { address: 'q' } } })).up();
  await expect(send(message('x'))).resolves.toBeUndefined();
});

test('a delivery that fails is released, even when its neighbour is accepted at the same moment', async () => {
  const outcomes = [];
  const session = await startPeer({
    sender_open: ({ sender }) => setImmediate(() => ['a', 'b'].map((body) => sender.send({ body }))),
    accepted: () => outcomes.push('accepted'),
    released: () => outcomes.push('released'),
  });
  const { inlet } = await startParts(spec, connector, {
    session,
    receiver: { receiver: { address: 'q' } },
    holding: true,
  });
  await inlet.waitForMessages(2);
  inlet.held[0].resolve();
  inlet.held[1].reject(new OutageError('failed'));
  await waitFor(() => outcomes.length === 2);
  expect(outcomes).toEqual(['accepted', 'released']);
});

test('a durable subscription has a lasting name, and stopping does not close it', async () => {
  const seen = [];
  const session = await startPeer({
    sender_open: ({ sender, connection }) => {
      const { durable, expiry_policy, capabilities } = sender.source;
      seen.push([connection.container_id, sender.name, durable, expiry_policy, capabilities]);
    },
    sender_close: () => seen.push('unsubscribed'),
    connection_close: () => seen.push('goodbye'),
  });
  const receiver = { receiver: { address: 'events', durability_mode: 2, routing: 'Multicast' } };
  await (await (await startParts(spec, connector, { session, receiver })).up()).stop();
  expect(seen).toEqual([['edge-1', 'receiver', 2, 'never', ['topic']], 'goodbye']);
});
