import { once } from 'node:events';
import amqplib from 'amqplib';
import { generate } from 'mqtt-packet';
import rhea from 'rhea';
import { openMqtt, packetSplitter } from './mqtt-wire.ts';

export type Protocol = 'mqtt' | 'amqp091' | 'amqp10';

export interface Connected {
  close(): unknown;
}

export interface Publishing {
  readonly body: Buffer;
  readonly headers: Record<string, string> | undefined;
  /** Once for each message. */
  confirmed(): void;
}

export interface Consuming {
  readonly group: string;
  readonly prefetch: number;
  /** Returns false to nack. */
  received(): boolean;
}

/** The least that a load needs of each protocol. */
interface Client {
  publisher(port: number, queue: string, options: Publishing): Promise<Connected & { send(): void }>;
  consumer(port: number, queue: string, options: Consuming): Promise<Connected>;
}

const host = '127.0.0.1';
const V5 = { protocolVersion: 5 } as const;

function refused(): never {
  throw new Error('a publish was refused');
}

const amqp091: Client = {
  async publisher(port, queue, { body, headers, confirmed }) {
    const connection = await amqplib.connect({ hostname: host, port }, { noDelay: true });
    const channel = await connection.createConfirmChannel();
    const answered = (error: unknown): void => (error ? refused() : confirmed());
    return {
      send: () => channel.sendToQueue(queue, body, { persistent: true, headers }, answered),
      close: () => connection.close(),
    };
  },
  async consumer(port, queue, { group, prefetch, received }) {
    const connection = await amqplib.connect({ hostname: host, port }, { noDelay: true });
    const channel = await connection.createChannel();
    await channel.assertQueue(queue, { durable: true });
    await channel.prefetch(prefetch);
    await channel.consume(queue, (message) => message && (received() ? channel.ack(message) : channel.nack(message)), {
      arguments: { 'x-consumer-group': group },
    });
    return { close: () => channel.close().then(() => connection.close()) };
  },
};

function connect10(port: number): Connected & { connection: rhea.Connection } {
  const login = { username: 'guest', password: 'guest' };
  const options = { host, port, ...login, reconnect: false, tcp_no_delay: true, session_buffer_size: 8192 };
  const connection = rhea.create_container().connect(options);
  connection.on('disconnected', () => {});
  return { connection, close: () => connection.close() };
}

const amqp10: Client = {
  async publisher(port, queue, { body, headers, confirmed }) {
    const { connection, close } = connect10(port);
    const link = connection.open_sender({ target: { address: queue, durable: 1 } });
    await once(link.on('accepted', confirmed).on('rejected', refused), 'sendable');
    const message = { durable: true, application_properties: headers, body: rhea.message.data_section(body) };
    const bytes = rhea.message.encode(message);
    return { send: () => link.send(bytes, undefined, 0), close };
  },
  async consumer(port, queue, { group, prefetch, received }) {
    const { connection, close } = connect10(port);
    const source = { address: queue, durable: 1 };
    const properties = { 'consumer-group': group };
    const link = connection.open_receiver({ source, properties, credit_window: prefetch, autoaccept: false });
    link.on('message', ({ delivery }) => (received() ? delivery?.accept() : delivery?.release()));
    await once(link, 'receiver_open');
    return { close };
  },
};

const mqtt: Client = {
  async publisher(port, queue, { body: payload, headers: userProperties, confirmed }) {
    const socket = await openMqtt({ port, ...V5 });
    const publish = { topic: `$queue/${queue}`, payload, qos: 1, dup: false, retain: false, messageId: 1 } as const;
    const packet = generate({ cmd: 'publish', ...publish, properties: userProperties && { userProperties } }, V5);
    const idAt = packet.indexOf(publish.topic) + publish.topic.length;
    socket.on(
      'data',
      packetSplitter((_, bytes, start, end) => (end - start > 2 && bytes[start + 2] ? refused() : confirmed())),
    );
    let sent = 0;
    let due = 0;
    const write = (): void => {
      const packets = Buffer.allocUnsafe(due * packet.length).fill(packet);
      for (; due > 0; due--) packets.writeUInt16BE((sent++ % 65_535) + 1, packets.length - due * packet.length + idAt);
      socket.write(packets);
    };
    return { send: () => due++ || process.nextTick(write), close: () => socket.end() };
  },
  async consumer(port, queue, { group, prefetch, received }) {
    const socket = await openMqtt({ port, ...V5 });
    const subscriptions = [{ topic: `$share/${group}/$queue/${queue}`, qos: 1 as const }];
    const properties = { userProperties: { prefetch: String(prefetch) } };
    const answers: number[] = [];
    const split = packetSplitter((first, bytes, start) => {
      if (first >> 4 !== 3) return;
      const idAt = start + 2 + bytes.readUInt16BE(start);
      answers.push(0x40, 3, bytes[idAt] as number, bytes[idAt + 1] as number, received() ? 0 : 0x80);
    });
    socket.on('data', (chunk: Buffer) => {
      split(chunk);
      if (answers.length > 0 && socket.writable) socket.write(Buffer.from(answers.splice(0)));
    });
    socket.write(generate({ cmd: 'subscribe', messageId: 1, subscriptions, properties }, V5));
    await once(socket, 'data');
    return { close: () => socket.end() };
  },
};

export const CLIENTS: Record<Protocol, Client> = { mqtt, amqp091, amqp10 };
