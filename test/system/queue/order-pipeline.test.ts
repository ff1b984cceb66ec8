import { execFile, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { connect091, queueConfig, startQueues, waitForDepth } from '../../queue/clients.ts';
import type { GatewayProcess } from '../../support/gateway.ts';
import { cleanUp } from '../../support/scratch.ts';
import { waitFor } from '../../support/wait.ts';

// Debian's packages are for Debian's own interpreter.
const PYTHON = '/usr/bin/python3';
const script = (name: string) => fileURLToPath(new URL(name, import.meta.url));
const CUSTOMERS = ['alice', 'bob', 'charlie'];
const ordersOf = (customer: string) => Array.from({ length: 10 }, (_, n) => `${customer}-${n + 1}`);
const ORDERS = CUSTOMERS.flatMap(ordersOf).sort();

function client(role: string, port: number, ...args: string[]) {
  const child = spawn(PYTHON, [script('clients.py'), role, String(port), ...args], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  cleanUp(() => child.kill());
  const state = { ready: false, orders: [] as string[] };
  createInterface(child.stdout).on('line', (line) => {
    const { event, order } = JSON.parse(line);
    if (event === 'ready') state.ready = true;
    else state.orders.push(order);
  });
  return state;
}

async function startPipeline(gateway: GatewayProcess) {
  const validators = ['validator-1', 'validator-2'].map((name) => client('validator', gateway.mqttPort, name));
  const fulfiller = client('fulfiller', gateway.port('amqp10'), 'fulfillment-1');
  const shipper = client('shipper', gateway.port('amqp091'), 'shipper-1');
  await waitFor(() => [...validators, fulfiller, shipper].every(({ ready }) => ready), 'the consumers');
  const publishers = CUSTOMERS.map((name) => client('publisher', gateway.mqttPort, name, '10'));
  const confirmed = () => publishers.flatMap(({ orders }) => orders);
  const groups = () => [validators.flatMap(({ orders }) => orders), fulfiller.orders, shipper.orders];
  const finished = async () => {
    await waitFor(() => confirmed().length === ORDERS.length, 'every confirmation');
    await waitForDepth(gateway, 'tasks/orders', 0);
    await waitFor(() => groups().every((orders) => new Set(orders).size >= ORDERS.length), 'every group to report');
  };
  return { validators, confirmed, groups, finished };
}

test('Paho publishes 30 orders, and the Paho, Proton and pika groups each get all 30', async () => {
  const { validators, groups, finished } = await startPipeline(await startQueues());
  await finished();
  for (const orders of groups()) expect([...orders].sort()).toEqual(ORDERS);
  for (const { orders } of validators) expect(orders.length).toBeGreaterThan(0);
  for (const orders of groups().slice(1)) {
    for (const name of CUSTOMERS) expect(orders.filter((order) => order.startsWith(name))).toEqual(ordersOf(name));
  }
});

test('after kill -9 midway, nothing that was confirmed is lost', async () => {
  // This group has no member, so all that it ever holds has come through the kill on disk.
  const queues = { declare: [{ name: 'tasks/orders', groups: ['default'] }] };
  const gateway = await startQueues({ queues });
  const { confirmed, groups, finished } = await startPipeline(gateway);
  await waitFor(() => confirmed().length >= 12, 'some confirmations');
  await gateway.kill();
  expect(confirmed().length).toBeLessThan(ORDERS.length);

  const { amqp10, amqp091 } = gateway.ready;
  await gateway.restart(queueConfig({ broker: { amqp10_listen: amqp10, amqp091_listen: amqp091 }, queues }));
  const late = await (await connect091(gateway)).channel.collect('tasks/orders', { noAck: true });
  await finished();
  await waitFor(() => new Set(late.map(({ content }) => content.toString())).size === ORDERS.length, 'the late group');
  for (const orders of groups()) expect([...new Set(orders)].sort()).toEqual(ORDERS);
});

test('properties and large bodies cross between pika and Proton', async () => {
  const gateway = await startQueues();
  const ports = [gateway.port('amqp091'), gateway.port('amqp10')].map(String);
  const { stdout } = await promisify(execFile)(PYTHON, [script('crossing.py'), ...ports]);
  expect(JSON.parse(stdout)).toEqual({
    'pika to pika': [true, 7, expect.stringMatching(/^{'n': 4611686018427387905L?, 'ok': True}$/)],
    'pika to proton': [true, 'text/plain', 'c1', 'm1'],
    'proton to proton': [{ t: 21.5 }, true, "{'n': int32(5), 's': symbol('x')}"],
    'proton to pika': [
      '{"t":21.5}',
      '00000000-0000-0000-0000-000000000005',
      'back',
      { n: '5', s: 'x', 'x-bridge.ts': expect.stringMatching(/^\d{13}$/) },
    ],
    'pika, one at a time': [0, 1, 2, 3, 4, 5, 6, 7],
    'proton, large and released': [true, 0, 1],
  });
});
