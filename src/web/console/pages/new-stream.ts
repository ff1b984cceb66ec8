import type { Status } from '../../../features/admin/shapes.ts';
import type { Amendment } from '../../../features/config-control.ts';
import type { RouteExplanation } from '../../../pipeline/explain.ts';
import { randomHex } from '../format.ts';

/** Where a topic may come in. */
export interface Source {
  /** A receiver's. Undefined for this box's broker. */
  id: string | undefined;
  /** How a flow reads from it: by a `from` with this beside the topic, or as the flow of this number does. */
  form?: Record<string, string> | number;
}

function formOf({ receiver_id, flow }: RouteExplanation, transport: string): Source['form'] {
  if (!flow || flow.from.startsWith(`receiver ${receiver_id}`)) return { receiver: receiver_id };
  return transport === 'mqtt' ? { remote: receiver_id } : flow.number;
}

/** The sources that could have brought the topic, the likeliest first. */
export function sourcesOf({ parts, listeners }: Status, routes: readonly RouteExplanation[]): Source[] {
  const found = new Map<string | undefined, Source & { rank: number }>();
  if (listeners.mqtt) found.set(undefined, { id: undefined, rank: 1 });
  for (const route of routes.filter(({ after }) => !after)) {
    const part = parts.find(({ kind, id }) => kind === 'receiver' && id === route.receiver_id);
    if (!part) continue;
    const { transport, counters } = part;
    const heard = Boolean(counters.receiver_messages_total);
    // A source that is not MQTT has no filters that could rule the topic out.
    if (!route.received && (!heard || transport === 'mqtt' || transport === 'broker')) continue;
    const id = transport === 'broker' ? undefined : part.id;
    const rank = route.received ? 2 + Number(heard) : 0;
    if (rank > (found.get(id)?.rank ?? -1))
      found.set(id, { id, rank, form: id ? formOf(route, transport) : undefined });
  }
  return [...found.values()].sort((a, b) => b.rank - a.rank);
}

/** A flow from wherever the topic comes in to a stream of its own, with a new key. */
export function newStream(status: Status, topic: string, { form }: Partial<Source> = {}): Amendment {
  const name =
    topic
      .replace(/[^A-Za-z0-9]+/g, '-')
      .slice(0, 60)
      .replace(/^-|-$/g, '') || 'page';
  let stream = `/events/${name}`;
  for (let number = 2; status.streams.some(({ path }) => path === stream); number++)
    stream = `/events/${name}-${number}`;
  const to = { stream, api_key: `k${randomHex(16)}` };
  if (typeof form === 'number') return { flow: { to }, from_as: form };
  return { flow: { from: form ? { ...form, topic } : topic, to } };
}
