import { setTimeout as sleep } from 'node:timers/promises';
import amqplib from 'amqplib';
import mqtt, { type IClientOptions, type MqttClient } from 'mqtt';
import rhea from 'rhea';
import { ignore } from '../../src/core/waiting.ts';

/** Clients that keep coming back, whatever happens to their server. */
export async function forever(work: () => Promise<unknown>): Promise<never> {
  for (;;) {
    await work().catch(ignore);
    await sleep(100);
  }
}

export function connectMqtt(port: number, options: IClientOptions = {}): MqttClient {
  const persistence = { reconnectPeriod: 100, reconnectOnConnackError: true };
  return mqtt.connect({ host: '127.0.0.1', port, protocolVersion: 5, ...persistence, ...options }).on('error', ignore);
}

export function withAmqp091(port: number, use: (channel: amqplib.ConfirmChannel) => unknown): void {
  forever(async () => {
    const connection = (await amqplib.connect(`amqp://127.0.0.1:${port}`, { noDelay: true })).on('error', ignore);
    try {
      const channel = (await connection.createConfirmChannel()).on('error', ignore);
      const closed = new Promise((resolve) => channel.on('close', resolve));
      await use(channel);
      await closed;
    } finally {
      await connection.close();
    }
  });
}

export function withAmqp10(port: number, use: (connection: rhea.Connection, closed: Promise<unknown>) => void): void {
  forever(() => {
    const connection = rhea
      .create_container()
      .on('error', ignore)
      .connect({ host: '127.0.0.1', port, reconnect: false });
    const closed = new Promise((resolve) => connection.on('disconnected', resolve).on('connection_close', resolve));
    use(connection, closed);
    return closed;
  });
}
