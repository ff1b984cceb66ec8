import mqtt, { type IClientOptions, type IPublishPacket } from 'mqtt';
import { cleanUp } from './scratch.ts';
import { waitFor } from './wait.ts';

/** An MQTT.js client on loopback that does not reconnect, collects what it receives, and ends after the test. */
export async function connectMqtt(port: number, options: IClientOptions = {}) {
  const client = mqtt.connect({ host: '127.0.0.1', port, protocolVersion: 5, reconnectPeriod: 0, ...options });
  const received: IPublishPacket[] = [];
  client.on('message', (_topic, _payload, packet) => received.push(packet));
  cleanUp(() => client.end(true));
  await new Promise((resolve, reject) => {
    client
      .once('connect', resolve)
      .on('error', reject)
      .once('close', () => reject(new Error('the connection closed')));
  });
  return Object.assign(client, {
    received,
    payloads: () => received.map(({ payload }) => payload.toString()),
    waitForMessages: (count: number) =>
      waitFor(() => received.length >= count && received, `${count} MQTT messages`) as Promise<IPublishPacket[]>,
  });
}
