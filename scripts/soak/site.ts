import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { GatewayProcess, type Loose } from '../../test/support/gateway-process.ts';
import { startMosquitto } from '../../test/support/mosquitto.ts';
import { startRedis } from '../../test/support/redis.ts';
import { freePort } from '../../test/support/server-process.ts';
import { TcpProxy } from '../../test/support/tcp-proxy.ts';

const QUICK_RETRY = { backoff: { initial_interval: '200ms', max_interval: '1s' }, send_timeout: '5s' };
const KEEP_EVERYTHING = { config: ['max_queued_messages 0'] };

export type Site = Awaited<ReturnType<typeof startSite>>;

/** A gateway on a small disk of its own, between real servers, with a link that can be cut to each. */
export async function startSite() {
  const [upstream, central, redis] = await Promise.all([
    startMosquitto(KEEP_EVERYTHING),
    startMosquitto(KEEP_EVERYTHING),
    startRedis(),
  ]);
  const links = {
    upstream: await TcpProxy.start(upstream.port),
    central: await TcpProxy.start(central.port),
    redis: await TcpProxy.start(redis.port),
  };
  const ports = { http: await freePort(), mqtt: await freePort(), amqp091: await freePort(), amqp10: await freePort() };
  const session = (id: 'upstream' | 'central'): Loose => ({
    id,
    transport: 'mqtt',
    options: {
      session: {
        broker_url: `tcp://127.0.0.1:${links[id].port}`,
        client_id: id,
        keep_alive: 3,
        reconnect_delay: '200ms',
        reconnect_max_delay: '1s',
      },
    },
  });

  /** Each edition changes a stream, a sender, a receiver or the routes, and none changes where a reading goes. */
  const config = (edition: number): Loose => ({
    http: { listen: `127.0.0.1:${ports.http}` },
    broker: {
      listen: `127.0.0.1:${ports.mqtt}`,
      amqp091_listen: `127.0.0.1:${ports.amqp091}`,
      amqp10_listen: `127.0.0.1:${ports.amqp10}`,
    },
    queues: { declare: [{ name: 'jobs', groups: ['mqtt', 'amqp091', 'amqp10'] }] },
    sessions: [session('upstream'), session('central')],
    receivers: [
      { id: 'device', transport: 'broker', topics: [{ topic: 'device/#' }, { topic: `spare/${edition % 2}` }] },
      { id: 'post', transport: 'http', options: { path: '/in', format: 'raw' } },
      {
        id: 'feed',
        session_id: 'upstream',
        topics: [
          { topic: 'feed/#', qos: 1 },
          { topic: `spare/${edition % 3}`, qos: 1 },
        ],
      },
    ],
    senders: [
      { id: 'stream', transport: 'http', options: { path: '/live', max_clients: 100 + (edition % 2) } },
      { id: 'central', session_id: 'central', options: { sender: { timeout: `${20 + (edition % 3)}s` } } },
      { id: 'redis', transport: 'redis', options: { address: `127.0.0.1:${links.redis.port}` } },
      { id: 'jobs', transport: 'queue', options: { queue: 'jobs' } },
    ],
    bindings: ['stream', 'central', 'redis', 'jobs'].map((id) => ({
      id,
      sender_id: id,
      address: id === 'central' ? 'readings' : '',
    })),
    routes: ['device', 'post', 'feed'].flatMap((receiver_id) => [
      {
        id: `${receiver_id}-stored`,
        receiver_id,
        bindings: ['stream', 'central', 'jobs'],
        dispatch_mode: 'fan_out',
        policy: { ...QUICK_RETRY, max_in_flight: 500 + (edition % 5) },
      },
      {
        id: `${receiver_id}-direct`,
        receiver_id,
        bindings: ['redis'],
        delivery_mode: 'direct_hold',
        policy: QUICK_RETRY,
      },
    ]),
  });

  const directory = mkdtempSync(join(tmpdir(), 'edgebridge-soak-'));
  const gateway = new GatewayProcess(directory, config(0));
  mkdirSync(gateway.stateDir);
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=96m', 'soak', gateway.stateDir]);
  await gateway.start();
  await gateway.waitUntilSubscribed();

  const stop = async (): Promise<void> => {
    await gateway.kill();
    await Promise.all([upstream.stop(), central.stop(), redis.stop()]);
    execFileSync('umount', [gateway.stateDir]);
    rmSync(directory, { recursive: true });
  };
  return { gateway, upstream, central, redis, links, ports, config, stop };
}
