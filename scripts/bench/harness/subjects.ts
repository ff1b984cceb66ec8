import { type GatewayProcess, type Loose, shippedConfig } from '../../../test/support/gateway-process.ts';
import type { Bench } from './bench.ts';
import { type Peer, startFlashMq, startMosquitto, startNats, startNchan } from './peers.ts';
import { LOAD_CORE } from './processes.ts';
import { Publisher, roomSamples, type Sample } from './publisher.ts';
import { Readers } from './readers.ts';
import type { Subject } from './trials.ts';

export interface Publishing {
  protocolVersion?: 4 | 5;
  qos?: 0 | 1 | 2;
  window?: number;
}

export const STREAM_LISTEN = { stream_listen: '127.0.0.1:0' };
export const STREAM_PATH = '/events/temperature';

export type GatewaySubject = Subject & { gateway: GatewayProcess };

/** A gateway with its embedded broker. Its readers use the stream port if it has one. */
export async function startSubject(
  bench: Bench,
  config: Loose,
  samples: Sample[] = roomSamples(),
  { protocolVersion = 4, ...publishing }: Publishing = {},
): Promise<GatewaySubject> {
  const gateway = await bench.startGateway(config);
  return {
    name: 'edgebridge',
    gateway,
    pid: gateway.pid,
    publisher: () => Publisher.mqtt({ port: gateway.mqttPort, protocolVersion }, samples, publishing),
    readers: (count) => Readers.sse(gateway.port(config.http?.stream_listen ? 'streams' : 'http'), count, STREAM_PATH),
  };
}

/** Rules sort `sensors/#` into three streams. */
export function edgebridge(
  bench: Bench,
  changes: Loose = {},
  samples?: Sample[],
  publishing?: Publishing,
): Promise<GatewaySubject> {
  return startSubject(bench, { ...shippedConfig(), ...changes }, samples, publishing);
}

/** The same with a stream port, as dashboards use it. */
export const withStreamPort: typeof edgebridge = (bench, changes = {}, ...rest) =>
  edgebridge(bench, { ...changes, http: { ...STREAM_LISTEN, ...changes.http } }, ...rest);

/** The same gateway, with readers that accept gzip as browsers do. */
export function withGzip(subject: GatewaySubject): GatewaySubject {
  const readers = (count: number): Promise<Readers> =>
    Readers.gzip(subject.gateway.port('streams'), count, STREAM_PATH);
  return { ...subject, name: `${subject.name}, gzip`, readers };
}

/** The same routes fed by an external Mosquitto, which shares the load's core. */
export async function edgebridgeBehindMosquitto(bench: Bench): Promise<Subject> {
  const { port } = await startMosquitto(
    bench,
    ['max_queued_messages 1000000', 'set_tcp_nodelay true'],
    ['taskset', '--cpu-list', LOAD_CORE],
  );
  const subject = await edgebridge(bench, {
    broker: undefined,
    sessions: [
      {
        id: 'upstream',
        transport: 'mqtt',
        options: { session: { broker_url: `tcp://127.0.0.1:${port}`, client_id: 'bench-gateway' } },
      },
    ],
    receivers: [{ id: 'sensor-in', session_id: 'upstream', topics: [{ topic: 'sensors/#', qos: 1 }] }],
  });
  await subject.gateway.waitUntilSubscribed();
  return { ...subject, name: 'edgebridge behind Mosquitto', publisher: () => Publisher.mqtt({ port }) };
}

export async function nchan(bench: Bench, samples: Sample[] = roomSamples()): Promise<Subject> {
  const { pid, port } = await startNchan(bench);
  return {
    name: 'Nchan',
    pid,
    publisher: () => Publisher.http(port, '/pub', samples),
    readers: (count) => Readers.sse(port, count, '/sub'),
  };
}

/** Its readers subscribe by plain MQTT at QoS 0, a broker's cheapest path. */
export function mqttSubject(
  name: string,
  { pid, port }: Peer,
  samples: Sample[] = roomSamples(),
  { protocolVersion = 4, ...publishing }: Publishing = {},
): Subject {
  return {
    name,
    pid,
    publisher: () => Publisher.mqtt({ port, protocolVersion }, samples, publishing),
    readers: (count) => Readers.mqtt({ port }, count, 'sensors/temperature/+'),
  };
}

export async function mosquitto(bench: Bench, samples?: Sample[], publishing?: Publishing): Promise<Subject> {
  return mqttSubject('Mosquitto', await startMosquitto(bench), samples, publishing);
}

/** It is fed at QoS 0, since it would store each message of QoS 1. */
export async function nats(bench: Bench, samples?: Sample[], publishing?: Publishing): Promise<Subject> {
  return mqttSubject('NATS', await startNats(bench), samples, { ...publishing, qos: 0 });
}

/** Undefined if it is not installed. */
export async function flashMq(bench: Bench, samples?: Sample[], publishing?: Publishing): Promise<Subject | undefined> {
  const peer = await startFlashMq(bench);
  return peer && mqttSubject('FlashMQ', peer, samples, publishing);
}
