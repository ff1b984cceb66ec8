import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import mqtt, { type MqttClient } from 'mqtt';
import type { Loose } from '../../../test/support/gateway-process.ts';
import { TcpProxy } from '../../../test/support/tcp-proxy.ts';
import { waitFor } from '../../../test/support/wait.ts';
import { Bench, type Scenario } from '../harness/bench.ts';
import { startMosquitto } from '../harness/peers.ts';

const READINGS = 200;
const PREFIX = 'sites/north/';

/** Starts something that takes readings at the port it returns, and forwards them to the port it is given. */
type Forwarder = (bench: Bench, centralPort: number) => Promise<number>;

const mosquittoBridge: Forwarder = async (bench, port) => {
  const lines = ['connection central', `address 127.0.0.1:${port}`, `topic zigbee2mqtt/# out 1 "" ${PREFIX}`];
  return (await startMosquitto(bench, lines)).port;
};

function edgebridge(options: Loose): Forwarder {
  return async (bench, port) => {
    const gateway = await bench.startGateway({
      broker: {},
      remotes: { central: { url: `mqtt://127.0.0.1:${port}`, ...options } },
      flows: [{ from: 'zigbee2mqtt/#', to: { remote: 'central', topic: `${PREFIX}{subject}` } }],
    });
    return gateway.mqttPort;
  };
}

/** What a Zigbee2MQTT climate sensor reports: about 70 bytes, which differ from one reading to the next. */
function reading(number: number): string {
  const noise = (salt: number, range: number): number => Math.floor(Math.abs(Math.sin(number * salt) * 1e6) % range);
  return JSON.stringify({
    battery: 80 + noise(1.1, 20),
    humidity: (4000 + noise(2.3, 2000)) / 100,
    linkquality: 40 + noise(3.7, 200),
    temperature: (1800 + noise(5.9, 700)) / 100,
  });
}

async function connect(bench: Bench, port: number): Promise<MqttClient> {
  const client = mqtt.connect({ host: '127.0.0.1', port, reconnectPeriod: 0 });
  bench.defer(() => client.end(true));
  await once(client as never, 'connect');
  return client;
}

interface Trial {
  devices: number;
  /** The centre is a gateway, and not Mosquitto on its defaults. */
  toGateway?: boolean;
  /** Readings go in groups of this many, each once the one before has arrived. */
  group?: number;
}

/** MQTT bytes in both directions, once the link is up. */
async function bytesFor(parent: Bench, forwarder: Forwarder, trial: Trial): Promise<number> {
  const { devices, toGateway, group = READINGS } = trial;
  const bench = new Bench(parent.seconds);
  try {
    const port = toGateway
      ? (await bench.startGateway({ broker: {} })).mqttPort
      : (await startMosquitto(bench, [])).port;
    const link = await TcpProxy.start(port);
    bench.defer(() => link.close());
    const reader = await connect(bench, port);
    let arrived = 0;
    await reader.on('message', () => arrived++).subscribeAsync(`${PREFIX}#`, { qos: 1 });
    const device = await connect(bench, await forwarder(bench, link.port));
    const bytes = (): number => link.bytesFrom.client + link.bytesFrom.server;
    await waitFor(() => link.bytesFrom.server > 0, 'the uplink');
    await sleep(300);
    const before = bytes();
    for (let sent = 1; sent <= READINGS; sent++) {
      const topic = `zigbee2mqtt/sensor_${String(sent % devices).padStart(2, '0')}`;
      await device.publishAsync(topic, reading(sent), { qos: 1 });
      if (sent % group === 0) await waitFor(() => arrived === sent, 'the readings');
    }
    await sleep(100);
    return bytes() - before;
  } finally {
    await bench.cleanUp();
  }
}

export const scenarios: Scenario[] = [
  {
    name: 'uplink/metered',
    about: `bytes on the link for ${READINGS} Zigbee2MQTT readings, against Mosquitto's bridge`,
    packages: ['mosquitto'],
    async run(bench) {
      const bridge = await bytesFor(bench, mosquittoBridge, { devices: 10 });
      bench.report("Mosquitto's bridge", bridge, 'bytes');
      const trials: [what: string, options: Loose, trial: Trial, atMost?: number][] = [
        ['metadata: full', { metadata: 'full' }, { devices: 10 }],
        ['lean, 10 devices', { metadata: 'lean' }, { devices: 10 }, 1.15],
        ["lean, 40 devices: more than Mosquitto's 10 aliases", { metadata: 'lean' }, { devices: 40 }, 1.15],
        ['lean, 40 devices, to a gateway', { metadata: 'lean' }, { devices: 40, toGateway: true }, 1.15],
        ['metadata: none, 40 devices', { metadata: 'none' }, { devices: 40 }, 1.15],
        ['batches of 100, 40 devices', { batch: '1s' }, { devices: 40, toGateway: true, group: 100 }, 0.25],
        ['batches of 10, 40 devices', { batch: '150ms' }, { devices: 40, toGateway: true, group: 10 }, 0.25],
      ];
      for (const [what, options, trial, atMost] of trials) {
        const ratio = (await bytesFor(bench, edgebridge(options), trial)) / bridge;
        bench.report(what, ratio, 'x', atMost === undefined ? undefined : { atMost });
      }
    },
  },
];
