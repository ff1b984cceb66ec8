import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { generate } from 'mqtt-packet';
import type { Bench, Scenario } from '../harness/bench.ts';
import { Latencies } from '../harness/latencies.ts';
import { Counter, openMqtt } from '../harness/mqtt-wire.ts';
import { diskBytesWritten, megabytes } from '../harness/processes.ts';
import { edgebridge } from '../harness/subjects.ts';

const DEVICES = 200;
const READING_EVERY_MS = 10_000;
const DAY_MS = 86_400_000;
/** Three rounds of the write-behind, and several checkpoints of the store's journal. */
const FLASH_SPAN_MS = 90_000;
const STORM = { clients: 40, topics: 5000 };

let readings = 0;

function retained(device: number, qos: 0 | 1): Buffer {
  const payload = JSON.stringify({ reading: ++readings }).padEnd(120);
  const topic = `sensors/temperature/device-${device}`;
  return generate({ cmd: 'publish', topic, payload, qos, retain: true, dup: false, messageId: device + 1 });
}

async function timeAcknowledgement(device: Counter, packet: Buffer, latencies: Latencies): Promise<void> {
  const [start, before] = [performance.now(), device.acknowledged];
  await new Promise<void>((resolve) => {
    device.onRead = () => device.acknowledged > before && resolve();
    device.socket.write(packet);
  });
  latencies.add(performance.now() - start);
}

async function retainFirstValues(port: number, topics: number): Promise<void> {
  const publisher = new Counter(await openMqtt({ port }));
  publisher.socket.write(Buffer.concat(Array.from({ length: topics }, (_, device) => retained(device, 1))));
  await publisher.until(() => publisher.acknowledged === topics);
  publisher.close();
}

/** The devices take turns to retain a new reading. Returns how long their acknowledgements took. */
async function runSite(port: number, qos: 0 | 1, spanMs: number): Promise<Latencies> {
  const latencies = new Latencies();
  const devices = await Promise.all(Array.from({ length: DEVICES }, async () => new Counter(await openMqtt({ port }))));
  const [start, gapMs] = [performance.now(), READING_EVERY_MS / DEVICES];
  const answers: Promise<void>[] = [];
  for (let n = 0; n * gapMs < spanMs; n++) {
    const [device, packet] = [devices[n % DEVICES] as Counter, retained(n % DEVICES, qos)];
    if (qos === 1) answers.push(timeAcknowledgement(device, packet, latencies));
    else device.socket.write(packet);
    await sleep(start + (n + 1) * gapMs - performance.now());
  }
  await Promise.all(answers);
  for (const device of devices) device.close();
  return latencies;
}

async function flashPerDay(bench: Bench, qos: 0 | 1): Promise<void> {
  const { pid, gateway } = await edgebridge(bench);
  await retainFirstValues(gateway.mqttPort, DEVICES);
  const before = diskBytesWritten(pid);
  await runSite(gateway.mqttPort, qos, FLASH_SPAN_MS);
  // The last round of the write-behind falls just after the span.
  await sleep(1000);
  bench.report(`at QoS ${qos}`, ((diskBytesWritten(pid) - before) * DAY_MS) / FLASH_SPAN_MS / 1e6, 'MB/day');
}

async function acknowledgements(bench: Bench): Promise<void> {
  const port = (await edgebridge(bench)).gateway.mqttPort;
  const flags = ['-h', '127.0.0.1', '-p', `${port}`, '-t', 'sensors/door', '-r', '-q', '1', '-m'];
  const start = performance.now();
  await promisify(execFile)('mosquitto_pub', [...flags, 'open']);
  bench.report('mosquitto_pub -r -q 1, from start to exit', performance.now() - start, 'ms', { atMost: 150 });

  const [device, alone] = [new Counter(await openMqtt({ port })), new Latencies()];
  for (let n = 0; n < bench.seconds * 2; n++) {
    await sleep(300);
    await timeAcknowledgement(device, retained(0, 1), alone);
  }
  device.close();
  bench.report('one device that pauses 300 ms: longest', alone.percentile(100), 'ms', { atMost: 150 });
  const site = await runSite(port, 1, bench.seconds * 3000);
  bench.report('200 devices, a reading every 10 s each: p50', site.percentile(50), 'ms');
  bench.report('  p99', site.percentile(99), 'ms', { atMost: 150 });
}

async function storm(bench: Bench): Promise<void> {
  const { gateway } = await edgebridge(bench);
  await retainFirstValues(gateway.mqttPort, STORM.topics);
  await gateway.restart();
  let peak = 0;
  const sampling = setInterval(() => {
    peak = Math.max(peak, megabytes(gateway.pid, 'RssAnon'));
  }, 10);
  bench.defer(() => clearInterval(sampling));
  const start = performance.now();
  const fetchAll = async (): Promise<void> => {
    const client = await Counter.subscribe({ port: gateway.mqttPort, clean: false }, ['#'], 1);
    await client.until(() => client.messages === STORM.topics);
    client.close();
  };
  const outcomes = await Promise.allSettled(Array.from({ length: STORM.clients }, fetchAll));
  const served = outcomes.filter(({ status }) => status === 'fulfilled').length;
  bench.report('clients that got them all', served, '', { atLeast: STORM.clients });
  bench.report('until the last has', performance.now() - start, 'ms');
  bench.report('peak memory of its own', peak, 'MB', { atMost: 110 });
}

export const scenarios: Scenario[] = [
  {
    name: 'broker/retained-ack',
    about: 'the wait for the PUBACK of a retained reading, which follows its flush',
    packages: ['mosquitto-clients'],
    run: acknowledgements,
  },
  {
    name: 'broker/retained-flash',
    about: 'flash written by 200 devices that each retain a reading every 10 s, measured over 90 s',
    run: async (bench) => void (await Promise.all([flashPerDay(bench, 0), flashPerDay(bench, 1)])),
  },
  {
    name: 'broker/retained-storm',
    about: 'after a restart, 40 persistent clients subscribe at once to 5,000 retained topics',
    run: storm,
  },
];
