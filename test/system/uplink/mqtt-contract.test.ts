import { afterAll, beforeAll, describe } from 'vitest';
import { receiverContract, senderContract } from '../../support/connector-contract.ts';
import { type Mosquitto, startMosquitto } from '../../support/mosquitto.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { fromMqtt, publishAll, toMqtt } from '../../support/uplink.ts';

let mosquitto: Mosquitto;
beforeAll(async () => {
  mosquitto = await startMosquitto();
});
afterAll(() => mosquitto.stop());

describe.each(['v5', 'v3.1.1'])('MQTT %s', (protocol_version) => {
  describe('sender', () =>
    senderContract({
      serverPort: () => mosquitto.port,
      async open(port, name) {
        const subscriber = await connectMqtt(mosquitto.port);
        await subscriber.subscribeAsync(`${name}/#`, { qos: 1 });
        return {
          config: toMqtt(port, { client_id: name, protocol_version }, { timeout: '1s' }),
          address: `${name}/{subject}`,
          received: () => subscriber.received.map(({ payload }) => payload as Buffer),
        };
      },
    }));

  describe('receiver', () =>
    receiverContract({
      serverPort: () => mosquitto.port,
      async open(port, name) {
        const publisher = await connectMqtt(mosquitto.port);
        return {
          config: fromMqtt(port, { client_id: name, protocol_version, keep_alive: 1 }, [`${name}/#`]),
          publish: (payloads) => publishAll(publisher, payloads, `${name}/a`),
        };
      },
    }));
});
