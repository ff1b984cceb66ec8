// How each transport is written as a remote. Its options need no mention here: they come from its own schema.
import { TRANSPORTS } from '../../connectors/specs.ts';
import { partKeys } from './parts.ts';
import { type FlatKey, flatKeys } from './settings.ts';

export interface RemoteTransport {
  /** The URL schemes that pick it. One such as `pulsar+ws` is given to the transport as what follows the plus. */
  schemes: readonly string[];
  /** The option that takes the URL. */
  urlKey: string;
  /** A login in its URL becomes `username` and `password`. */
  splitsLogin?: true;
  /** What a flow's `topic` is to it. `address` is an option of its receivers and senders. */
  topic: 'optional' | 'required' | 'address' | 'none';
  /** The options that choose another place on the same server, whose backlog is never sent elsewhere. */
  placeKeys: readonly string[];
  defaults?: Record<string, unknown>;
}

/** As a Mosquitto bridge does. */
export const KEEP_FLAGS = { qos: 'source', retain: 'source' };

export const REMOTE_TRANSPORTS: Readonly<Record<string, RemoteTransport>> = {
  mqtt: {
    schemes: ['mqtt', 'mqtts', 'ws', 'wss', 'tcp', 'tcps', 'ssl', 'tls', 'mqtt+ssl'],
    urlKey: 'broker_url',
    splitsLogin: true,
    topic: 'optional',
    placeKeys: [],
    defaults: { ...KEEP_FLAGS, session_mode: 'persistent', metadata: 'lean' },
  },
  amqp091: {
    schemes: ['amqp', 'amqps'],
    urlKey: 'broker_url',
    topic: 'optional',
    placeKeys: ['exchange', 'routing_key'],
  },
  amqp10: { schemes: ['amqp10', 'amqp10s'], urlKey: 'address', topic: 'address', placeKeys: ['address'] },
  redis: {
    schemes: ['redis', 'rediss'],
    urlKey: 'address',
    splitsLogin: true,
    topic: 'none',
    placeKeys: ['database', 'key_prefix'],
  },
  sqs: { schemes: ['sqs+http', 'sqs+https'], urlKey: 'queue_url', topic: 'none', placeKeys: [] },
  pulsar: { schemes: ['pulsar+ws', 'pulsar+wss'], urlKey: 'server', topic: 'required', placeKeys: [] },
  webhook: { schemes: ['http', 'https'], urlKey: 'url', topic: 'none', placeKeys: ['headers'] },
  email: { schemes: ['smtp', 'smtps'], urlKey: 'server', splitsLogin: true, topic: 'none', placeKeys: ['to'] },
};

/** Other ways to say what `url` or `topic` says. */
const REPLACED = ['broker_urls', 'instances', 'queue_name', 'topic'];

function written(transport: string, ...groups: ReadonlyMap<string, FlatKey>[]): Map<string, FlatKey> {
  const keys = new Map(groups.flatMap((group) => [...group]));
  for (const key of [...REPLACED, REMOTE_TRANSPORTS[transport]?.urlKey ?? '']) keys.delete(key);
  return keys;
}

export const topicKeys = (transport: string): Map<string, FlatKey> =>
  flatKeys(TRANSPORTS.get(transport)?.receiver?.topic);

export const keysOnRemote = (transport: string): Map<string, FlatKey> =>
  written(transport, partKeys('session', transport), partKeys('receiver', transport), partKeys('sender', transport));

export const keysBesideFrom = (transport: string): Map<string, FlatKey> =>
  written(transport, partKeys('receiver', transport), topicKeys(transport));

export const keysBesideTo = (transport: string): Map<string, FlatKey> =>
  written(transport, partKeys('sender', transport));
