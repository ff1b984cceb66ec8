import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { generate } from 'mqtt-packet';
import { WebSocket } from 'ws';
import { makeCertificates } from '../../../test/support/certificates.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { Counter, type MqttLogin, openMqtt } from '../harness/mqtt-wire.ts';
import { startMosquitto } from '../harness/peers.ts';
import { megabytes } from '../harness/processes.ts';
import { Publisher } from '../harness/publisher.ts';
import { edgebridge } from '../harness/subjects.ts';

const MANY = 100_000;
const USERS = 20_000;
const MEGABYTE = Buffer.alloc(1_000_000, 'x');
const READING = Buffer.from('{"value":22.5,"unit":"C"}');

type Closable = { close(): void } | Duplex;
/** What clients do to a broker on this port. Resolves to the connections that they leave open. */
type Work = (port: number, others?: { tls: MqttLogin; ws: number }) => Promise<Closable[]>;

const topicOf = (n: number): string => `plant/${n % 100}/unit-${n}/state`;
const range = (count: number): number[] => [...Array(count).keys()];

/** A hundred at a time, which a listen queue holds. */
async function each<T>(count: number, make: (index: number) => Promise<T>): Promise<T[]> {
  const made: T[] = [];
  while (made.length < count) {
    const batch = range(Math.min(100, count - made.length)).map((n) => make(made.length + n));
    made.push(...(await Promise.all(batch)));
  }
  return made;
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

function closeAll(connections: Closable[]): void {
  for (const connection of connections) 'close' in connection ? connection.close() : connection.destroy();
}

/** Builds the packets beforehand, so that this is not timed. */
function publishing(topics: string[], payload: Buffer, retain = false): Work {
  const packets = Buffer.concat(
    topics.map((topic, n) =>
      generate({ cmd: 'publish', topic, payload, qos: 1, retain, dup: false, messageId: (n % 65_535) + 1 }),
    ),
  );
  return async (port) => {
    const publisher = new Counter(await openMqtt({ port }));
    publisher.socket.write(packets);
    await publisher.until(() => publisher.acknowledged === topics.length);
    return [publisher];
  };
}

async function fetchRetained(port: number, filter: string, count: number): Promise<Closable[]> {
  const reader = await Counter.subscribe({ port }, [filter], 0);
  await reader.until(() => reader.messages === count);
  return [reader];
}

const retainMany = (): Work => publishing(range(MANY).map(topicOf), READING, true);
const subscribeMany: Work = (port) =>
  each(MANY / 100, (client) =>
    Counter.subscribe(
      { port },
      range(100).map((n) => `set/${client}/unit-${n}/state`),
      1,
    ),
  );

const steps = (
  toEach = publishing(
    range(MANY).map((n) => `set/${n % 1000}/unit-${Math.floor(n / 1000)}/state`),
    READING,
  ),
): Record<string, Work> => ({
  'retain 100,000 topics at QoS 1': retainMany(),
  'subscribe to all of them': (port) => fetchRetained(port, 'plant/+/+/state', MANY),
  '100 clients subscribe to 1,000 each': async (port) =>
    (await each(100, (n) => fetchRetained(port, `plant/${n}/#`, MANY / 100))).flat(),
  '1,000 clients make 100 subscriptions each, each used once': async (port) => {
    const readers = (await subscribeMany(port)) as Counter[];
    const publishers = await toEach(port);
    await Promise.all(readers.map((reader) => reader.until(() => reader.messages === 100)));
    return [...readers, ...publishers];
  },
  '5,000 connections subscribe and leave': async (port) => {
    await each(5000, async (n) => {
      const { socket } = await Counter.subscribe({ port }, [topicOf(MANY + n)], 1);
      await once(socket.end(generate({ cmd: 'disconnect' })), 'close');
    });
    return [];
  },
});

/** Each gets its own copies of `count` messages, and reads none. */
const frozen =
  (clients: number, count: number, payload: Buffer, clean: boolean): Work =>
  async (port) => {
    const readers = await each(clients, (n) => Counter.subscribe({ port, clean }, [`frozen/${n}`], 1));
    for (const { socket } of readers) socket.pause();
    const publisher = await Publisher.mqtt(
      { port },
      range(clients).map((n) => ({ topic: `frozen/${n}`, payload })),
    );
    await publisher.flood(2, clients * count);
    return [...readers, publisher];
  };

const flooding =
  (clients: number, payload: Buffer, secure = false): Work =>
  async (port, others) => {
    (await Counter.subscribe({ port, clean: false }, ['flood'], 1)).close();
    const publishers = await each(clients, () =>
      Publisher.mqtt((secure && others?.tls) || { port }, [{ topic: 'flood', payload }], {
        window: Math.ceil(2e4 / payload.length),
      }),
    );
    await Promise.all(publishers.map((publisher) => publisher.flood(1)));
    return publishers;
  };

const halfSent: Work = async (port) => {
  const half = generate({ cmd: 'publish', topic: 't', payload: MEGABYTE, qos: 0, retain: false, dup: false }).subarray(
    0,
    500_000,
  );
  const sockets = await each(500, () => openMqtt({ port }));
  for (const socket of sockets) socket.write(half);
  await sleep(500);
  return sockets;
};

const halfSentFrames: Work = async (_, others) => {
  const sockets = await each(500, async () => {
    const socket = new WebSocket(`ws://127.0.0.1:${others?.ws}`, 'mqtt').on('error', () => {});
    await once(socket, 'open');
    socket.send(MEGABYTE.subarray(0, 500_000), { fin: false });
    return { close: () => socket.terminate() };
  });
  await sleep(500);
  return sockets;
};

const ABUSES: Record<string, Work[]> = {
  '500 half-sent packets of 1 MB, and 500 by WebSocket': [halfSent, halfSentFrames],
  '1,900 publishers flood an absent subscriber': [flooding(1900, READING)],
  '990 do so by TLS': [flooding(990, READING, true)],
  '300 do so with 1 MB': [flooding(300, MEGABYTE)],
  '500 subscribers freeze under 16 kB': [frozen(500, 100, MEGABYTE.subarray(0, 16_000), true)],
  '500 persistent ones freeze under small messages': [frozen(500, 10_000, READING, false)],
  '1 MB for 300 absent sessions': [
    async (port) => {
      closeAll(await each(300, () => Counter.subscribe({ port, clean: false }, ['firmware'], 1)));
      return publishing(['firmware'], MEGABYTE)(port);
    },
  ],
  '300 absent members of shared subscriptions leave 2 MB each unacknowledged': [
    async (port) => {
      for (const n of range(300)) {
        const member = await Counter.subscribe({ port, clean: false }, [`$share/g/job/${n}`], 1);
        member.socket.pause();
        closeAll(await publishing(Array(4).fill(`job/${n}`), MEGABYTE.subarray(0, 500_000))(port));
        member.close();
      }
      return [];
    },
  ],
  'every total filled at once': [
    (port) => retainMany()(port),
    subscribeMany,
    frozen(400, 100, MEGABYTE.subarray(0, 16_000), true),
    halfSent,
  ],
};

async function administer(bench: Bench): Promise<void> {
  const { gateway } = await edgebridge(bench);
  const file = join(gateway.directory, 'passwd');
  writeFileSync(
    file,
    range(USERS)
      .map((n) => `device-${n}:$7$101$AAAAAAAAAAAAAAAA$${'A'.repeat(86)}==\n`)
      .join(''),
  );
  const user = async (...args: string[]): Promise<void> => {
    const { code, stderr } = await gateway.cli(['user', ...args]);
    if (code !== 0) throw new Error(stderr);
  };
  const clients = await each(1900, (n) => Counter.subscribe({ port: gateway.mqttPort, clean: false }, [topicOf(n)], 1));
  bench.report('user import', await timed(() => user('import', file)), 'ms');
  for (const path of ['users', 'devices', 'sessions']) {
    bench.report(`GET /${path}`, await timed(() => gateway.adminJson(`/broker/${path}`)), 'ms');
  }
  bench.report('user list', await timed(() => user('list')), 'ms');
  bench.report('user remove', await timed(() => user('remove', 'device-7')), 'ms');
  closeAll(clients);
  await gateway.stop();
  bench.report('user add, on the stopped gateway', await timed(() => user('add', 'device-7')), 'ms');
}

export const scenarios: Scenario[] = [
  {
    name: 'broker/scale',
    about: 'many retained topics, subscriptions and connections. Mosquitto stores nothing here',
    packages: ['mosquitto'],
    async run(bench) {
      const { gateway } = await edgebridge(bench);
      const peer = await startMosquitto(bench, ['max_queued_messages 1000000', 'set_tcp_nodelay true']);
      for (const [step, work] of Object.entries(steps())) {
        const ours = await timed(async () => closeAll(await work(gateway.mqttPort)));
        await sleep(200);
        const theirs = await timed(async () => closeAll(await work(peer.port)));
        bench.report(step, ours, 'ms');
        bench.report('  over Mosquitto', theirs / ours, 'x');
      }
      await gateway.stop();
      bench.report('a start with those retained topics', await timed(() => gateway.restart()), 'ms');
      bench.report('memory of its own then', megabytes(gateway.pid, 'RssAnon'), 'MB');
    },
  },
  {
    name: 'broker/footprint',
    about: 'peak memory under clients that each keep within their limits',
    async run(bench) {
      for (const [abuse, works] of Object.entries(ABUSES)) {
        const { ca, serverCert, serverKey } = makeCertificates(bench.scratchDir());
        const broker = {
          tls_listen: '127.0.0.1:0',
          ws_listen: '127.0.0.1:0',
          tls: { cert_file: serverCert, key_file: serverKey },
        };
        const { gateway, pid } = await edgebridge(bench, { broker });
        const others = { tls: { port: gateway.port('mqtts'), ca: readFileSync(ca) }, ws: gateway.port('ws') };
        let peak = 0;
        const sampling = setInterval(() => {
          peak = Math.max(peak, megabytes(pid, 'RssAnon'));
        }, 20);
        const connections: Closable[] = [];
        for (const work of works) connections.push(...(await work(gateway.mqttPort, others)));
        clearInterval(sampling);
        bench.report(abuse, peak, 'MB', { atMost: 256 });
        bench.report('  with mapped files, which the kernel can take back', megabytes(pid, 'VmHWM'), 'MB');
        await gateway.kill();
        closeAll(connections);
      }
    },
  },
  { name: 'broker/admin', about: '20,000 users and 1,900 persistent clients', run: administer },
];
