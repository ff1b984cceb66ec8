import type { Gateway } from '../../app/gateway.ts';
import { assessHealth, type Operation } from '../../app/health.ts';
import { type Address, formatAddress } from '../../core/address.ts';
import type { Metrics } from '../../core/metrics.ts';
import { VERSION } from '../../core/version.ts';
import { maskSecrets } from '../../platform/log.ts';
import type { Status, Topology } from './shapes.ts';

type Counters = Record<string, number>;

/** The label that says whose a series is, most specific first. A stream is its sender's. */
const OWNER_LABELS = ['sender', 'stream', 'receiver', 'session', 'route'];

function countersByOwner(metrics: Metrics): (kind: string, id: string) => Counters {
  const owners = new Map<string, Counters>();
  for (const series of metrics.collect()) {
    const label = OWNER_LABELS.find((name) => name in series.labels);
    if (!label) continue;
    const owner = `${label === 'stream' ? 'sender' : label} ${series.labels[label]}`;
    const counters = owners.get(owner) ?? {};
    counters[series.name] = (counters[series.name] ?? 0) + series.value;
    owners.set(owner, counters);
  }
  return (kind, id) => owners.get(`${kind} ${id}`) ?? {};
}

export function topology(gateway: Gateway): Topology {
  const countersOf = countersByOwner(gateway.metrics);
  const bindings = new Map(gateway.config?.bindings.map((binding) => [binding.id, binding]));
  return {
    parts: gateway.parts().map((part) => ({
      ...part,
      cause: part.cause && maskSecrets(part.cause),
      counters: countersOf(part.kind, part.id),
    })),
    routes: gateway.routes().map((route) => ({
      id: route.id,
      receiver_id: route.receiver_id,
      bindings: route.bindings.map((id) => {
        const { sender_id = '', address = '' } = bindings.get(id) ?? {};
        return { id, sender_id, address };
      }),
      counters: countersOf('route', route.id),
    })),
  };
}

/** `http`, `mqtt` and so on, as HOST:PORT. `admin` and `monitor` appear only if they have their own port. */
export function listeners({ http, broker, queues }: Gateway): Record<string, string> {
  const own = (address: Address | undefined): Address | undefined => (address === http.address ? undefined : address);
  const addresses = {
    http: http.address,
    admin: own(http.adminAddress),
    monitor: own(http.monitorAddress),
    ...broker?.addresses,
    ...queues.addresses,
  };
  return Object.fromEntries(
    Object.entries(addresses).flatMap(([name, address]) => (address ? [[name, formatAddress(address)]] : [])),
  );
}

export async function status(operation: Operation): Promise<Status> {
  const { gateway, updates } = operation;
  const { store, deadLetters } = gateway;
  const { state, cause, setAside, fileBytes, freeBytes } = store.status();
  return {
    id: gateway.config?.bridge.id ?? '',
    version: VERSION,
    uptime_seconds: Math.round(process.uptime() * 1000) / 1000,
    health: await assessHealth(operation),
    config: updates.state(),
    listeners: listeners(gateway),
    https: gateway.http.secure,
    store: {
      state,
      cause,
      set_aside: setAside,
      directory: store.directory,
      file_bytes: fileBytes,
      free_bytes: freeBytes,
    },
    dlq: { count: deadLetters.count, bytes: deadLetters.bytes },
    // A stream with no path is the console's own.
    streams: gateway.streams
      .list()
      .filter(({ path }) => path)
      .map(({ id, path = '', readers, open }) => ({ id, path, clients: readers, open })),
    ...topology(gateway),
  };
}
