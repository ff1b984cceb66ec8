import type { Metrics } from '../../core/metrics.ts';
import { VERSION } from '../../core/version.ts';
import { maskSecrets } from '../../platform/log.ts';
import type { AdminServices } from './context.ts';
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

export function topology({ metrics, pipeline }: AdminServices): Topology {
  const countersOf = countersByOwner(metrics);
  return {
    parts: pipeline.parts().map(({ overflow, ...part }) => ({
      ...part,
      overflow: overflow && {
        count: overflow.count,
        first_at: new Date(overflow.first_at).toISOString(),
        last_at: new Date(overflow.last_at).toISOString(),
      },
      cause: part.cause && maskSecrets(part.cause),
      counters: countersOf(part.kind, part.id),
    })),
    routes: pipeline.routes().map((route) => ({
      id: route.id,
      receiver_id: route.receiver_id,
      bindings: route.bindings.map(({ id, sender_id, address }) => ({ id, sender_id, address })),
      counters: countersOf('route', route.id),
    })),
  };
}

export function status(services: AdminServices): Status {
  const { monitor, config, http, store, deadLetters, streams } = services;
  const { state, cause, setAside, fileBytes, freeBytes } = store.status();
  return {
    id: monitor.id,
    version: VERSION,
    uptime_seconds: Math.round(process.uptime() * 1000) / 1000,
    health: monitor.health(),
    config: config.state(),
    listeners: monitor.listeners(),
    https: http.secure,
    store: {
      state,
      cause,
      set_aside: setAside,
      directory: store.directory,
      file_bytes: fileBytes,
      free_bytes: freeBytes,
    },
    dlq: { count: deadLetters.count, bytes: deadLetters.bytes },
    stranded: services.pipeline.stranded(),
    // A stream with no path is the console's own.
    streams: streams
      .list()
      .filter(({ path }) => path)
      .map(({ id, path = '', readers, open }) => ({ id, path, clients: readers, open })),
    ...topology(services),
  };
}
