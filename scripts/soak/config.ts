import { generateKeyPairSync } from 'node:crypto';
import { formatPublicKey } from '../../src/features/fleet/keys.ts';
import type { Loose } from '../../test/support/gateway-process.ts';
import { QUICK_RECONNECT, type Relay } from './relays.ts';

const QUICK_RETRY = { backoff: { initial_interval: '200ms', max_interval: '1s' }, send_timeout: '5s' };

export const SITE_NAME = 'soak';
export const FLEET_KEY = generateKeyPairSync('ed25519').privateKey;

export type Ports = Record<
  'http' | 'mqtt' | 'amqp091' | 'amqp10' | 'upstream' | 'central' | 'centre' | 'redis' | 'webhook',
  number
>;

/** Each edition changes streams, senders, receivers, routes and flows, and none changes where a reading goes. */
export function soakConfig(edition: number, ports: Ports, relays: readonly Relay[]): Loose {
  const at = (name: keyof Ports): string => `127.0.0.1:${ports[name]}`;
  const mqttSession = (id: 'upstream' | 'central'): Loose => ({
    id,
    transport: 'mqtt',
    options: { session: { broker_url: `tcp://${at(id)}`, client_id: id, keep_alive: 3, ...QUICK_RECONNECT } },
  });
  const local = (id: string, ...spare: string[]): Loose => ({
    id,
    transport: 'broker',
    topics: [`${id}/#`, ...spare].map((topic) => ({ topic })),
  });
  const route = (receiver_id: string, bindings: string[], more: Loose = {}): Loose => ({
    id: `${receiver_id}-${bindings[0]}`,
    receiver_id,
    bindings,
    dispatch_mode: 'fan_out',
    policy: { ...QUICK_RETRY, max_in_flight: 500 + (edition % 5) },
    ...more,
  });
  const bind = (id: string, address = '', sender_id = id): Loose => ({ id, sender_id, address });
  const webhook = `http://${at('webhook')}`;
  const timeout = `${3 + (edition % 2)}s`;
  // The relays' parts take turns to change, so that each also lives through reloads.
  const seconds = (turn: number): number => 5 + (Math.floor((edition + turn) / 10) % 2);

  return {
    http: { listen: at('http') },
    broker: { listen: at('mqtt'), amqp091_listen: at('amqp091'), amqp10_listen: at('amqp10') },
    // The default cap shrinks with the free space, and would keep the outbox from ever meeting a full disk.
    stores: { outbox: { options: { max_bytes: '512MiB' } } },
    history: { keep: `${400 + (edition % 2)}d` },
    alerts: [
      {
        id: 'alarm',
        topic: 'alarm/+',
        field: '$.level',
        above: 5 + (edition % 3),
        to: { webhook: `${webhook}/alerts` },
      },
    ],
    remotes: { centre: { url: `mqtt://${at('centre')}`, keep_alive: 3 + (edition % 2), ...QUICK_RECONNECT } },
    fleet: { remote: 'centre', name: SITE_NAME, trusted_keys: [formatPublicKey(FLEET_KEY)], confirm_within: '3s' },
    flows: [
      { from: 'meter/#', to: { remote: 'centre', topic: 'readings' } },
      {
        from: 'meter/#',
        steps: [
          { where: { field: '$.n', operator: 'gt', value: -1 - (edition % 2) } },
          { map: '{ "parts": [1, 2].{ "source": $$.source, "n": $$.n, "part": $ } }' },
          { split: '$.parts' },
          { changed: { or_every: `${10 + (edition % 3)}m` } },
        ],
        to: { webhook: `${webhook}/parts`, timeout },
      },
      { from: 'device/#', to: { webhook: `${webhook}/batches`, format: 'ndjson', gzip: true, timeout } },
    ].map((flow) => ({ ...flow, policy: QUICK_RETRY })),
    queues: { declare: [{ name: 'jobs', groups: ['mqtt', 'amqp091', 'amqp10'] }] },
    sessions: [
      mqttSession('upstream'),
      mqttSession('central'),
      ...relays.flatMap(({ id, session }) => (session ? { id, transport: id, options: { session } } : [])),
    ],
    receivers: [
      local('device', `spare/${edition % 2}`),
      local('relay'),
      local('flood'),
      local('bulk'),
      local('alarm'),
      {
        id: 'post',
        transport: 'http',
        options: { path: '/in', format: 'raw', max_body_size: `${1 + (edition % 2)}MiB` },
      },
      {
        id: 'feed',
        session_id: 'upstream',
        topics: ['feed/#', `spare/${edition % 3}`].map((topic) => ({ topic, qos: 1 })),
      },
      ...relays.map(({ id, receiver }, index) => ({ id: `from-${id}`, ...receiver(seconds(index)) })),
    ],
    senders: [
      { id: 'stream', transport: 'http', options: { path: '/live', max_clients: 100 + (edition % 2) } },
      { id: 'central', session_id: 'central', options: { sender: { timeout: `${20 + (edition % 3)}s` } } },
      { id: 'redis', transport: 'redis', options: { address: at('redis') } },
      { id: 'jobs', transport: 'queue', options: { queue: 'jobs' } },
      { id: 'local', transport: 'broker' },
      ...relays.map(({ id, sender }, index) => ({ id, ...sender(seconds(index + 5)) })),
    ],
    bindings: [
      bind('stream'),
      bind('central', 'readings'),
      bind('redis'),
      bind('jobs'),
      ...relays.flatMap(({ id, address }) => [bind(id, address), bind(`back-${id}`, `back/${id}`, 'local')]),
    ],
    routes: [
      ...['device', 'post', 'feed'].flatMap((id) => [
        route(id, ['stream', 'central', 'jobs']),
        route(id, ['redis'], { delivery_mode: 'direct_hold' }),
      ]),
      route('flood', ['stream']),
      route('bulk', ['central']),
      route('alarm', ['central']),
      route(
        'relay',
        relays.map(({ id }) => id),
      ),
      ...relays.map(({ id }) => route(`from-${id}`, [`back-${id}`])),
    ],
  };
}
