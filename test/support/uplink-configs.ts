import type { Loose } from './gateway-process.ts';

/** An mqtt session to a loopback port that reconnects quickly. */
export function mqttSession(id: string, port: number, options: Loose = {}): Loose {
  const session = {
    broker_url: `tcp://127.0.0.1:${port}`,
    client_id: id,
    reconnect_delay: '20ms',
    reconnect_max_delay: '100ms',
  };
  return { id, transport: 'mqtt', options: { session: { ...session, ...options } } };
}

/** The receiver `in`, on the session `upstream`. */
export function fromMqtt(port: number, options: Loose = {}, filters = ['sensors/#']): Loose {
  return {
    sessions: [mqttSession('upstream', port, options)],
    receivers: [{ id: 'in', session_id: 'upstream', topics: filters.map((topic) => ({ topic, qos: 1 })) }],
  };
}

/** The receiver `in`, on the embedded broker. */
export function fromBroker(): Loose {
  return { broker: {}, receivers: [{ id: 'in', transport: 'broker', topics: [{ topic: 'sensors/#', qos: 1 }] }] };
}

/** The sender `out`, on the session `central`. */
export function toMqtt(port: number, options: Loose = {}, sender: Loose = {}): Loose {
  return {
    sessions: [mqttSession('central', port, options)],
    senders: [{ id: 'out', session_id: 'central', options: { sender } }],
  };
}

/** The sender `live`, at /events/live. */
export function toStream(): Loose {
  return { senders: [{ id: 'live', transport: 'http', options: { mode: 'sse', path: '/events/live' } }] };
}

/** The parts as one config, with a route from `in` to every sender that retries quickly. */
export function pipeline(parts: Loose[], { address = '{subject}', policy, ...route }: Loose = {}): Loose {
  const all = (section: string): Loose[] => parts.flatMap((part) => part[section] ?? []);
  const bindings = all('senders').map(({ id }) => ({ id: `to-${id}`, sender_id: id, address }));
  return {
    bridge: { id: 'edge' },
    ...Object.assign({}, ...parts),
    sessions: all('sessions'),
    receivers: all('receivers'),
    senders: all('senders'),
    bindings,
    routes: [
      {
        id: 'forward',
        receiver_id: 'in',
        bindings: bindings.map(({ id }) => id),
        dispatch_mode: bindings.length > 1 ? 'fan_out' : 'single',
        policy: { backoff: { initial_interval: '100ms', max_interval: '500ms' }, ...policy },
        ...route,
      },
    ],
  };
}
