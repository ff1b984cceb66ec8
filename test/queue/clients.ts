import { once } from 'node:events';
import { connect } from 'node:net';
import amqplib from 'amqplib';
import rhea from 'rhea';
import { type GatewayProcess, type Loose, startGateway } from '../support/gateway.ts';
import { cleanUp } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';

const ANY_PORT = '127.0.0.1:0';

export function queueConfig({ broker, queues, ...rest }: Loose = {}): Loose {
  return {
    broker: { amqp10_listen: ANY_PORT, amqp091_listen: ANY_PORT, ...broker },
    queues: { retry_delay: '10ms', ...queues },
    ...rest,
  };
}

export const startQueues = (config?: Loose) => startGateway(queueConfig(config));

export const statusOf = (gateway: GatewayProcess, queue: string) =>
  gateway.adminJson(`/queues/${encodeURIComponent(queue)}`);

export const waitForDepth = (gateway: GatewayProcess, queue: string, depth: number) =>
  waitFor(async () => (await statusOf(gateway, queue)).depth === depth, `${queue} to hold ${depth}`);

export const waitForCount = <Item>(items: Item[], count: number) =>
  waitFor(() => items.length >= count && items, `${count} items`) as Promise<Item[]>;

export async function deadLetters(gateway: GatewayProcess, count: number): Promise<Loose[]> {
  return waitFor(async () => {
    const { messages } = await gateway.adminJson('/dlq/messages');
    return messages.length >= count && messages;
  }, `${count} dead letters`);
}

export async function connect091(gateway: GatewayProcess, options: Loose = {}, socketOptions?: Loose) {
  const target = { hostname: '127.0.0.1', port: gateway.port('amqp091'), ...options };
  const connection = await amqplib.connect(target, { noDelay: true, ...socketOptions });
  const closed = new Promise<Loose>((resolve) => connection.on('error', resolve).on('close', resolve));
  cleanUp(() => connection.connection.stream.destroy());
  const open = async () => {
    const channel = await connection.createConfirmChannel();
    const failed = new Promise<Loose>((resolve) => channel.on('error', resolve));
    const put = (queue: string, body: string | Buffer, properties: Loose = {}) =>
      new Promise((resolve, reject) => {
        channel.sendToQueue(queue, Buffer.from(body), properties, (error) => (error ? reject(error) : resolve(true)));
      });
    const collect = async (queue: string, consumeOptions?: Loose) => {
      const messages: amqplib.ConsumeMessage[] = [];
      await channel.consume(queue, (message) => messages.push(message), consumeOptions);
      return messages;
    };
    return Object.assign(channel, { failed, put, collect });
  };
  return { connection, closed, open, channel: await open() };
}

export async function connect10(gateway: GatewayProcess, options: Loose = {}) {
  const target = { host: '127.0.0.1', port: gateway.port('amqp10'), reconnect: false, tcp_no_delay: true, ...options };
  const connection = rhea.create_container().connect(target);
  const closed = new Promise<Loose>((resolve) => {
    connection.on('connection_error', ({ error }) => resolve(error)).on('disconnected', ({ error }) => resolve(error));
  });
  cleanUp(() => connection.socket.destroy());
  await Promise.race([once(connection, 'connection_open'), closed.then((error) => Promise.reject(error))]);
  const refusal = (link: rhea.Sender | rhea.Receiver, event: string) =>
    new Promise<Loose>((resolve) => link.on(event, () => resolve(link.error)));
  return {
    connection,
    closed,
    sender(linkOptions: string | Loose) {
      const link = connection.open_sender(linkOptions);
      const waiting = new Map<rhea.Delivery, (outcome: string) => void>();
      link.on('accepted', ({ delivery }) => waiting.get(delivery)('accepted'));
      link.on('rejected', ({ delivery }) => waiting.get(delivery)(delivery.remote_state.error.condition));
      const put = (message: Loose | Buffer) =>
        new Promise<string>((resolve) => {
          waiting.set(link.send(message, undefined, Buffer.isBuffer(message) ? 0 : undefined), resolve);
        });
      return Object.assign(link, { put, refused: refusal(link, 'sender_error'), ready: once(link, 'sendable') });
    },
    receiver(source: string | Loose, linkOptions: Loose = {}) {
      const link = connection.open_receiver({ source, autoaccept: false, ...linkOptions });
      const received: Loose[] = [];
      link.on('message', ({ message, delivery }) => received.push({ message, delivery }));
      return Object.assign(link, { received, refused: refusal(link, 'receiver_error') });
    },
  };
}

/** A socket on which the test writes the frames itself. */
export async function connectRaw(port: number) {
  const socket = connect({ host: '127.0.0.1', port, noDelay: true }).on('error', () => {});
  const chunks: Buffer[] = [];
  socket.on('data', (chunk) => chunks.push(chunk));
  const closed = new Promise((resolve) => socket.on('close', resolve));
  cleanUp(() => socket.destroy());
  await once(socket, 'connect');
  const received = () => Buffer.concat(chunks);
  const until = async (marker: Buffer | string) => {
    while (!received().includes(marker) && !socket.destroyed) await Promise.race([once(socket, 'data'), closed]);
    return received().includes(marker);
  };
  return { socket, closed, received, until };
}

export function mutate(bytes: Buffer, edits: [number, number][]) {
  const result = Buffer.from(bytes);
  for (const [at, value] of edits) result[at % result.length] = value;
  return result;
}
