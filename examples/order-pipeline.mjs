// Three MQTT publishers send orders to one queue, and three groups each handle every order.
// Start the gateway with order-pipeline.yaml, then: node examples/order-pipeline.mjs [--messages 10]
import { parseArgs } from 'node:util';
import amqplib from 'amqplib';
import mqtt from 'mqtt';
import rhea from 'rhea';

const QUEUE = '$queue/tasks/orders';
const CUSTOMERS = ['alice', 'bob', 'charlie'];

const { values: options } = parseArgs({
  options: {
    mqtt: { type: 'string', default: '127.0.0.1:1883' },
    amqp10: { type: 'string', default: '127.0.0.1:5672' },
    amqp091: { type: 'string', default: '127.0.0.1:5682' },
    messages: { type: 'string', default: '10' },
  },
});

const total = CUSTOMERS.length * Number(options.messages);
const handled = { 'order-validators': 0, 'order-fulfillment': 0, 'order-shipper': 0 };
let finish;
const finished = new Promise((resolve) => {
  finish = resolve;
});

function handle(group, worker, body) {
  console.log(`[${worker}] ${body}`);
  handled[group]++;
  if (Object.values(handled).every((count) => count >= total)) finish();
}

const connectMqtt = (clientId) => mqtt.connectAsync(`mqtt://${options.mqtt}`, { clientId, protocolVersion: 5 });

/** MQTT names its group in a user property. The PUBACK settles each order. */
async function validator(name) {
  const client = await connectMqtt(name);
  client.on('message', (_topic, body) => handle('order-validators', name, body));
  await client.subscribeAsync(QUEUE, {
    qos: 1,
    properties: { userProperties: { 'consumer-group': 'order-validators' } },
  });
  return () => client.endAsync();
}

/** AMQP 1.0 names it in a link property. */
function fulfiller(name) {
  const { hostname: host, port } = new URL(`amqp://${options.amqp10}`);
  const connection = rhea.connect({ host, port, container_id: name, reconnect: false });
  const properties = { 'consumer-group': 'order-fulfillment' };
  connection.open_receiver({ source: QUEUE, properties, autoaccept: false }).on('message', ({ message, delivery }) => {
    delivery.accept();
    handle('order-fulfillment', name, message.body.content);
  });
  return () => connection.close();
}

/** AMQP 0.9.1 names it in an argument of basic.consume. */
async function shipper(name) {
  const connection = await amqplib.connect(`amqp://${options.amqp091}`);
  const channel = await connection.createChannel();
  const ship = (message) => {
    channel.ack(message);
    handle('order-shipper', name, message.content);
  };
  await channel.consume(QUEUE, ship, { consumerTag: name, arguments: { 'x-consumer-group': 'order-shipper' } });
  return () => channel.close().then(() => connection.close());
}

/** The partition key keeps each customer's orders in order. A publish is acknowledged once it is on disk. */
async function publish(customer) {
  const client = await connectMqtt(`publisher-${customer}`);
  const properties = { userProperties: { 'partition-key': customer } };
  for (let number = 1; number <= Number(options.messages); number++) {
    await client.publishAsync(QUEUE, JSON.stringify({ order_id: `${customer}-${number}` }), { qos: 1, properties });
  }
  await client.endAsync();
}

const closers = await Promise.all([
  validator('validator-1'),
  validator('validator-2'),
  fulfiller('fulfillment-1'),
  shipper('shipper-1'),
]);
await Promise.all(CUSTOMERS.map(publish));
await finished;
await Promise.all(closers.map((close) => close()));

console.log(`\npublished: ${total}`);
for (const [group, count] of Object.entries(handled)) console.log(`${group}: ${count}`);
