import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { makeCertificates } from '../../../test/support/certificates.ts';
import type { GatewayProcess, Loose } from '../../../test/support/gateway-process.ts';
import { startMosquitto } from '../../../test/support/mosquitto.ts';
import { startRedis } from '../../../test/support/redis.ts';
import { freePort } from '../../../test/support/server-process.ts';
import { TcpProxy } from '../../../test/support/tcp-proxy.ts';
import { fromBroker, fromMqtt, pipeline, toMqtt, toStream } from '../../../test/support/uplink-configs.ts';
import { waitFor } from '../../../test/support/wait.ts';
import { Bench, type Scenario } from '../harness/bench.ts';
import { type Peer, startMosquitto as startPeer } from '../harness/peers.ts';
import { cpuSeconds, diskBytesWritten, LOAD_CORE, megabytes } from '../harness/processes.ts';
import { Publisher, roomSamples } from '../harness/publisher.ts';
import { Readers } from '../harness/readers.ts';
import { stampedPayload } from '../harness/stamp.ts';

const packages = ['mosquitto'];
const ON_LOAD_CORE = ['taskset', '--cpu-list', LOAD_CORE];
const BACKLOG = 1_000_000;
/** More than any of the forwarders moves over the slow link. */
const OFFERED_PER_SECOND = 60_000;
const LONG_QUEUE = 'max_queued_messages 1000000';
/** Mosquitto tells MQTT 5 clients to keep this many in flight at most, and by default says 20. */
const WIDE_WINDOW = 'max_inflight_messages 5000';

async function startCentral(bench: Bench, ...lines: string[]): Promise<Peer> {
  const central = await startMosquitto({ config: [LONG_QUEUE, ...lines], prefix: ON_LOAD_CORE });
  bench.defer(central.stop);
  return central;
}

async function linkTo(bench: Bench, { port }: Peer, roundTrip = 0): Promise<TcpProxy> {
  const link = await TcpProxy.start(port);
  link.delay = roundTrip / 2;
  bench.defer(() => link.close());
  return link;
}

async function metric(gateway: GatewayProcess, name: string): Promise<number> {
  const text = await (await gateway.admin('/metrics')).text();
  return Number(new RegExp(`^\\w*${name}(?:{.*})? (\\S+)`, 'm').exec(text)?.[1]);
}

/** Starts something that takes readings at the port it returns, and forwards them to the port it is given. */
type Forwarder = (bench: Bench, centralPort: number) => Promise<number>;

function edgebridge(session: Loose = {}, sender: Loose = {}): Forwarder {
  return async (bench, port) =>
    (await bench.startGateway(pipeline([fromBroker(), toMqtt(port, session, sender)]))).mqttPort;
}

/**
 * It acknowledges from memory, where edgebridge flushes first, and drops what its queue cannot hold. Version 2.0.11
 * sends its whole queue without waiting, so there the window is the queue's length: 1,000 by default, not 20.
 */
function mosquittoBridge(...lines: string[]): Forwarder {
  return async (bench, port) => {
    const bridge = ['connection central', `address 127.0.0.1:${port}`, 'topic sensors/# out 1'];
    return (await startPeer(bench, [...lines, ...bridge])).port;
  };
}

/** Reports how many messages a second reach a central broker through a forwarder that is offered more. */
function forwardingOver(
  parent: Bench,
  roundTrip: number,
): (what: string, forwarder: Forwarder, ...centralLines: string[]) => Promise<number> {
  return async (what, forwarder, ...centralLines) => {
    const bench = new Bench(parent.seconds);
    try {
      const central = await startCentral(bench, ...centralLines);
      const readers = await Readers.mqtt({ port: central.port }, 1, 'sensors/#');
      const uplink = roundTrip > 0 ? await linkTo(bench, central, roundTrip) : central;
      const publisher = await Publisher.mqtt({ port: await forwarder(bench, uplink.port) });
      const offer = (seconds: number): Promise<number> =>
        roundTrip > 0 ? publisher.paced(OFFERED_PER_SECOND, seconds) : publisher.flood(seconds);
      const arrived = (): number => readers.all[0]?.messages ?? 0;
      await waitFor(async () => (await offer(1)) && arrived(), 'the forwarder to connect and warm up');
      readers.reset();
      const start = performance.now();
      await offer((2 * bench.seconds) / 3);
      const rate = (arrived() * 1000) / (performance.now() - start);
      parent.report(what, rate, 'msg/s');
      return rate;
    } finally {
      await bench.cleanUp();
    }
  };
}

/** Runs `work` beside 200 messages/s to 20 readers of a stream, and reports their p99 and the most memory meanwhile. */
async function besideStream(
  bench: Bench,
  gateway: GatewayProcess,
  what: string,
  work: () => Promise<unknown>,
): Promise<void> {
  const readers = await Readers.sse(gateway.port('http'), 20, '/events/live');
  const live = roomSamples().map((sample) => ({ ...sample, topic: `sensors/live/${sample.topic}` }));
  const publisher = await Publisher.mqtt({ port: gateway.mqttPort }, live);
  const start = performance.now();
  let seconds: number | undefined;
  let memory = 0;
  const heaps: number[] = [];
  const working = work().finally(() => {
    seconds = (performance.now() - start) / 1000;
  });
  while (seconds === undefined) {
    await Promise.race([publisher.paced(200, 0.5), working]);
    memory = Math.max(memory, megabytes(gateway.pid, 'RssAnon'));
    heaps.push((await metric(gateway, 'process_heap_bytes')) / 2 ** 20);
  }
  bench.report(what, BACKLOG / seconds, 'msg/s');
  bench.report(`${what}, p99 of the live stream`, readers.latencies.percentile(99), 'ms', { atMost: 50 });
  bench.report(`${what}, most memory (anonymous)`, memory, 'MB');
  // The least in each half leaves out garbage that is not yet collected.
  bench.report(`${what}, least heap in the first half`, Math.min(...heaps.slice(0, heaps.length / 2)), 'MB');
  bench.report(`${what}, least heap in the second half`, Math.min(...heaps.slice(heaps.length / 2)), 'MB');
  readers.close();
  publisher.close();
}

async function redisRate(bench: Bench, topics: number, options: Loose = {}): Promise<number> {
  const server = await startRedis([], ON_LOAD_CORE);
  const senders = [{ id: 'out', transport: 'redis', options: { address: `127.0.0.1:${server.port}`, ...options } }];
  bench.defer(server.stop);
  const gateway = await bench.startGateway(pipeline([fromBroker(), { senders }]));
  const publisher = await Publisher.mqtt({ port: gateway.mqttPort }, roomSamples(topics));
  const rateOver = async (seconds: number): Promise<number> => {
    const start = performance.now();
    const count = await publisher.flood(seconds);
    await waitFor(
      async () => (await metric(gateway, 'sender_messages_total')) >= publisher.sent,
      'Redis to have it all',
    );
    return (count * 1000) / (performance.now() - start);
  };
  await rateOver(1);
  const rate = await rateOver((2 * bench.seconds) / 3);

  const redis = new Redis(server.port, '127.0.0.1');
  const sizes = await Promise.all((await redis.keys('*')).map((key) => redis.zcard(key)));
  const stored = sizes.reduce((total, size) => total + size, 0);
  redis.disconnect();
  await bench.cleanUp();
  if (stored !== publisher.sent) throw new Error(`Redis holds ${stored} of ${publisher.sent} messages`);
  return rate;
}

interface Traffic {
  bytes: number;
  qos?: 0 | 1;
  protocol_version?: string;
  tls?: boolean;
  /** Another gateway is the broker, which shows what Mosquitto's own limit hides. */
  embedded?: boolean;
}

const TRAFFIC: Record<string, Traffic> = {
  '120 B': { bytes: 120 },
  '120 B, with a gateway as the broker': { bytes: 120, embedded: true },
  '20 B at QoS 0': { bytes: 20, qos: 0 },
  '1 kB on 3.1.1': { bytes: 1000, protocol_version: 'v3.1.1' },
  '120 B over TLS': { bytes: 120, tls: true },
  '256 kB': { bytes: 256_000 },
};

/** Sends bursts for this long, never far ahead of the reader, so that nothing piles up on the way. Returns the count. */
async function relay(publisher: Publisher, readers: Readers, bytes: number, seconds: number): Promise<number> {
  const burst = Math.min(5000, Math.ceil(2e6 / bytes));
  const end = performance.now() + seconds * 1000;
  let sent = 0;
  readers.reset();
  while (performance.now() < end) {
    if (sent - (readers.all[0]?.messages ?? 0) > 2 * burst) await sleep(2);
    else sent += await publisher.flood(30, burst);
  }
  await waitFor(() => readers.have(sent), 'every message to arrive');
  return sent;
}

/** `in`: from Mosquitto to a stream's reader. `out`: from the embedded broker, through the outbox, to Mosquitto's. */
async function timeConnector(bench: Bench, way: 'in' | 'out', what: string, traffic: Traffic): Promise<void> {
  const { bytes, qos = 1, protocol_version, tls, embedded } = traffic;
  const files = tls ? makeCertificates(bench.scratchDir()) : undefined;
  const tlsPort = await freePort();
  const secure = files
    ? [`listener ${tlsPort} 127.0.0.1`, `certfile ${files.serverCert}`, `keyfile ${files.serverKey}`]
    : [];
  const central = embedded
    ? await bench
        .startGateway({ bridge: { id: 'central' }, broker: {} }, { prefix: ON_LOAD_CORE, nodeArgs: [] })
        .then(({ pid, mqttPort }) => ({ pid, port: mqttPort }))
    : await startCentral(bench, WIDE_WINDOW, 'set_tcp_nodelay true', ...secure);
  const session = {
    protocol_version,
    ...(files && { broker_url: `mqtts://127.0.0.1:${tlsPort}`, tls: { ca_cert_file: files.ca } }),
  };
  const source = fromMqtt(central.port, session);
  source.receivers[0].topics[0].qos = qos;
  const parts = way === 'in' ? [source, toStream()] : [fromBroker(), toMqtt(central.port, session, { qos })];
  const gateway = await bench.startGateway(pipeline(parts));
  await gateway.waitUntilSubscribed();
  const readers = await (way === 'in'
    ? Readers.sse(gateway.port('http'), 1, '/events/live')
    : Readers.mqtt({ port: central.port }, 1, 'sensors/#'));
  const port = way === 'in' ? central.port : gateway.mqttPort;
  const payload = stampedPayload(bytes, {});
  const publisher = await Publisher.mqtt(
    { port },
    roomSamples().map(({ topic }) => ({ topic, payload })),
  );
  await relay(publisher, readers, bytes, 0.5);
  const [start, ours, theirs] = [performance.now(), cpuSeconds(gateway.pid), cpuSeconds(central.pid)];
  const count = await relay(publisher, readers, bytes, bench.seconds / 3);
  bench.report(`${way}, ${what}`, (count * 1000) / (performance.now() - start), 'msg/s');
  bench.report("    the gateway's CPU time for each", ((cpuSeconds(gateway.pid) - ours) * 1e6) / count, 'µs');
  bench.report("    the broker's", ((cpuSeconds(central.pid) - theirs) * 1e6) / count, 'µs');
  if (bytes > 100_000) bench.report('    memory (anonymous)', megabytes(gateway.pid, 'RssAnon'), 'MB');
  await bench.cleanUp();
}

export const scenarios: Scenario[] = [
  ...(['in', 'out'] as const).map((way) => ({
    name: `uplink/mqtt-${way}`,
    about: `${way === 'in' ? 'from' : 'through the outbox to'} a Mosquitto on the load's core; MQTT 5 at QoS 1 unless stated`,
    packages,
    async run(bench: Bench) {
      for (const [what, traffic] of Object.entries(TRAFFIC)) await timeConnector(bench, way, what, traffic);
    },
  })),
  {
    name: 'uplink/slow-link',
    about: "durable forwarding at QoS 1 over a 50 ms round trip, beside Mosquitto's bridge",
    packages,
    async run(bench) {
      const rate = forwardingOver(bench, 50);
      const peer = await rate("Mosquitto's bridge on its defaults, dropping the rest", mosquittoBridge(), WIDE_WINDOW);
      const wide = await rate('edgebridge on its defaults; central allows 5,000 in flight', edgebridge(), WIDE_WINDOW);
      bench.report('  over the bridge', wide / peer, 'x', { atLeast: 2 });
      const stock = await rate('edgebridge on its defaults; central allows its default 20', edgebridge());
      bench.report('  over the bridge', stock / peer, 'x', { atLeast: 2 });
      const old = await rate(
        'edgebridge on v3.1.1, which that limit does not bind',
        edgebridge({ protocol_version: 'v3.1.1' }),
      );
      bench.report('  over the bridge', old / peer, 'x');
      const thousand = mosquittoBridge('max_inflight_messages 1000', 'max_queued_messages 1');
      const equalPeer = await rate("Mosquitto's bridge with a window of 1,000", thousand, WIDE_WINDOW);
      const equal = await rate(
        'edgebridge with a window of 1,000',
        edgebridge({}, { max_in_flight: 1000 }),
        WIDE_WINDOW,
      );
      bench.report('  over the bridge', equal / equalPeer, 'x');
    },
  },
  {
    name: 'uplink/fast-link',
    about: 'the same with no added delay, to a central broker that allows 5,000 in flight',
    packages,
    async run(bench) {
      const rate = forwardingOver(bench, 0);
      const ours = await rate('edgebridge', edgebridge(), WIDE_WINDOW);
      const peer = await rate("Mosquitto's bridge on its defaults", mosquittoBridge(), WIDE_WINDOW);
      bench.report('  edgebridge over it', ours / peer, 'x');
      const lossless = await rate(
        "Mosquitto's bridge with a queue of a million, in memory",
        mosquittoBridge(LONG_QUEUE),
        WIDE_WINDOW,
      );
      bench.report('  edgebridge over it', ours / lossless, 'x');
      await rate('edgebridge; central allows its default 20', edgebridge());
    },
  },
  {
    name: 'uplink/redis',
    about: 'from an MQTT publisher, through the outbox, into Redis',
    packages: ['redis-server'],
    async run(bench) {
      bench.report('10 subjects', await redisRate(bench, 10), 'msg/s', { atLeast: 50_000 });
      bench.report('5,000 subjects, as JSON', await redisRate(bench, 5000, { encode: 'JSON' }), 'msg/s', {
        atLeast: 50_000,
      });
    },
  },
  {
    name: 'uplink/backlog',
    about: 'a million messages pile up in an outage and then drain, while 20 readers follow a live stream',
    packages,
    async run(bench) {
      const central = await startCentral(bench, WIDE_WINDOW);
      const link = await linkTo(bench, central);
      link.cut();
      const rules = [
        { binding_id: 'to-live', match: [{ field: 'subject', operator: 'prefix', value: 'sensors/live/' }] },
      ];
      const route = { dispatch_mode: 'single', resolver: { type: 'rules', rules, default_binding: 'to-out' } };
      const config = (port: number): Loose => pipeline([fromBroker(), toMqtt(port), toStream()], route);
      const gateway = await bench.startGateway(config(link.port));
      const publisher = await Publisher.mqtt({ port: gateway.mqttPort });
      const backlogIs = (count: number): Promise<boolean> =>
        waitFor(async () => (await metric(gateway, 'outbox_messages')) === count, `a backlog of ${count}`, 300_000);
      bench.report('memory before (anonymous)', megabytes(gateway.pid, 'RssAnon'), 'MB');
      await besideStream(bench, gateway, 'building', () =>
        publisher.flood(300, BACKLOG).then(() => backlogIs(BACKLOG)),
      );
      const readers = await Readers.mqtt({ port: central.port }, 1, 'sensors/#');
      // Straight to the broker: a relay in this process would delay the readers that are being timed.
      await gateway.reload(config(central.port));
      await besideStream(bench, gateway, 'draining', () =>
        waitFor(() => readers.have(BACKLOG), 'the backlog to arrive', 300_000),
      );
      await backlogIs(0);
    },
  },
  {
    name: 'uplink/flushes',
    about: 'wear on the flash while forwarding a steady 200 messages/s',
    packages,
    async run(bench) {
      const gateway = await bench.startGateway(pipeline([fromBroker(), toMqtt((await startCentral(bench)).port)]));
      const publisher = await Publisher.mqtt({ port: gateway.mqttPort });
      await publisher.paced(200, 1);
      const start = performance.now();
      const [flushes, written] = [await metric(gateway, 'store_flushes_total'), diskBytesWritten(gateway.pid)];
      await publisher.paced(200, 2 * bench.seconds);
      const flushed = (await metric(gateway, 'store_flushes_total')) - flushes;
      const seconds = (performance.now() - start) / 1000;
      bench.report('flushes', flushed / seconds, '/s', { atMost: 10 });
      bench.report('written to disk', (diskBytesWritten(gateway.pid) - written) / 1024 / seconds, 'KiB/s');
    },
  },
];
