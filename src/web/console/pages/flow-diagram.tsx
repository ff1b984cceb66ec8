import type { VNode } from 'preact';
import { useMemo, useRef, useState } from 'preact/hooks';
import type { Part, Status } from '../../../features/admin/shapes.ts';
import type { RouteExplanation } from '../../../pipeline/explain.ts';
import { formatNumber, formatRate, plural } from '../format.ts';
import { link } from '../route.ts';
import { Badge, IconButton } from '../ui/controls.tsx';
import { Empty } from '../ui/layout.tsx';
import { StreamSnippets } from './stream-snippets.tsx';

/** A box's height plus the space below it, as in the stylesheet. */
const PITCH = 96;
const BOX_HEIGHT = 84;
const RATE_READINGS = 4;

type Kind = 'receiver' | 'route' | 'sender';
type Rates = (kind: Kind, id: string) => number | undefined;

interface Wire {
  from: number;
  to: number;
  moving: boolean;
  lit: boolean;
}

function totalsOf({ parts, routes }: Status): Map<string, number> {
  const all = [...parts, ...routes.map((route) => ({ ...route, kind: 'route' }))];
  return new Map(all.map(({ kind, id, counters }) => [`${kind} ${id}`, counters[`${kind}_messages_total`] ?? 0]));
}

/** Messages a second, over the last few readings. */
function useRates(status: Status): Rates {
  const readings = useRef<{ at: number; totals: Map<string, number> }[]>([]);
  return useMemo(() => {
    const [before] = readings.current;
    const now = { at: status.uptime_seconds, totals: totalsOf(status) };
    readings.current = [...readings.current, now].slice(-RATE_READINGS);
    return (kind, id) => {
      const [from, to] = [before?.totals.get(`${kind} ${id}`), now.totals.get(`${kind} ${id}`)];
      if (!before || from === undefined || to === undefined || to < from || now.at <= before.at) return undefined;
      return (to - from) / (now.at - before.at);
    };
  }, [status]);
}

/** In the order that the routes name them, so that few wires cross. Unused parts come last. */
function partsInOrder({ parts }: Status, kind: Kind, named: string[]): Part[] {
  const byId = new Map(parts.filter((part) => part.kind === kind).map((part) => [part.id, part]));
  return [...new Set([...named, ...byId.keys()])].flatMap((id) => byId.get(id) ?? []);
}

function Wires({ wires, rows }: { wires: Wire[]; rows: number }): VNode {
  const y = (row: number): number => row * PITCH + BOX_HEIGHT / 2;
  const height = rows * PITCH - (PITCH - BOX_HEIGHT);
  return (
    <svg class="wires" height={height} viewBox={`0 0 100 ${height}`} preserveAspectRatio="none" aria-hidden="true">
      {wires.map(({ from, to, moving, lit }) => (
        <path
          key={`${from} ${to}`}
          class={`${moving ? 'moving' : ''} ${lit ? 'lit' : ''}`}
          d={`M0 ${y(from)}C55 ${y(from)} 45 ${y(to)} 100 ${y(to)}`}
        />
      ))}
    </svg>
  );
}

interface BoxProps {
  id: string;
  detail: string;
  rate: number | undefined;
  lit: boolean;
  part?: Part;
  onSnippet?: (() => void) | undefined;
}

function Box({ id, detail, rate, lit, part, onSnippet }: BoxProps): VNode {
  const { state = 'up', cause, backlog = 0 } = part ?? {};
  return (
    <li class={`box ${state} ${lit ? 'lit' : ''}`} aria-label={id}>
      <strong title={id}>{id}</strong>
      <span class="rate">{rate === undefined ? '…' : formatRate(rate)}</span>
      <small title={cause ?? detail}>{cause ?? detail}</small>
      <div>
        {part && <Badge tone={state === 'up' ? 'good' : state === 'down' ? 'bad' : 'warn'}>{state}</Badge>}
        {backlog > 0 && <Badge tone="warn">{`${formatNumber(backlog)} waiting`}</Badge>}
        {onSnippet && <IconButton icon="code" label={`Use ${id} in your page`} onClick={onSnippet} />}
      </div>
    </li>
  );
}

export function FlowDiagram({ status, explained = [] }: { status: Status; explained?: RouteExplanation[] }): VNode {
  const rateOf = useRates(status);
  const [snippetFor, setSnippetFor] = useState<string>();
  const { routes, streams } = status;
  const receivers = partsInOrder(
    status,
    'receiver',
    routes.map((route) => route.receiver_id),
  );
  const senders = partsInOrder(
    status,
    'sender',
    routes.flatMap((route) => route.bindings.map((to) => to.sender_id)),
  );
  const rows = Math.max(receivers.length, routes.length, senders.length);
  if (rows === 0) {
    return (
      <div class="card">
        <Empty icon="flow" title="No routes yet">
          <p>
            Add a receiver, a sender and a route in the <a href={link('config')}>config</a>.
          </p>
        </Empty>
      </div>
    );
  }

  // Each column is centred on the tallest.
  const rowOf = (column: { id: string }[], id: string): number =>
    column.findIndex((box) => box.id === id) + (rows - column.length) / 2;
  const taken = explained.filter(({ received }) => received);
  const reaches = (sender: string, route?: string): boolean =>
    taken.some(
      (one) => (route ?? one.route_id) === one.route_id && one.deliveries.some((to) => to.sender_id === sender),
    );
  const isLit = (route: string): boolean => taken.some(({ route_id }) => route_id === route);

  const inbound = routes.map(({ id, receiver_id }) => ({
    from: rowOf(receivers, receiver_id),
    to: rowOf(routes, id),
    moving: Boolean(rateOf('route', id)),
    lit: isLit(id),
  }));
  const outbound = routes.flatMap(({ id, bindings }) =>
    [...new Set(bindings.map(({ sender_id }) => sender_id))].map((sender) => ({
      from: rowOf(routes, id),
      to: rowOf(senders, sender),
      moving: Boolean(rateOf('route', id) && rateOf('sender', sender)),
      lit: reaches(sender, id),
    })),
  );

  function partBox(kind: Kind, part: Part, lit: boolean): VNode {
    const { id, transport } = part;
    const stream = kind === 'sender' ? streams.find((one) => one.id === id) : undefined;
    const detail = stream ? `${stream.path} · ${plural(stream.clients, 'reader')}` : transport;
    const onSnippet = stream && (() => setSnippetFor(id));
    return <Box key={id} id={id} detail={detail} rate={rateOf(kind, id)} lit={lit} part={part} onSnippet={onSnippet} />;
  }

  return (
    <div class="card flow">
      <h2>Receivers</h2>
      <ul>
        {receivers.map((part) =>
          partBox(
            'receiver',
            part,
            taken.some((one) => one.receiver_id === part.id),
          ),
        )}
      </ul>
      <Wires wires={inbound} rows={rows} />
      <h2>Routes</h2>
      <ul>
        {routes.map(({ id, receiver_id, bindings }) => {
          const detail = `from ${receiver_id} · ${plural(bindings.length, 'binding')}`;
          return <Box key={id} id={id} detail={detail} rate={rateOf('route', id)} lit={isLit(id)} />;
        })}
      </ul>
      <Wires wires={outbound} rows={rows} />
      <h2>Senders</h2>
      <ul>{senders.map((part) => partBox('sender', part, reaches(part.id)))}</ul>
      {snippetFor && <StreamSnippets streams={streams} first={snippetFor} onClose={() => setSnippetFor(undefined)} />}
    </div>
  );
}
