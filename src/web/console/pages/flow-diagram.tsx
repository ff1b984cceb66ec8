import type { VNode } from 'preact';
import { useMemo, useRef, useState } from 'preact/hooks';
import type { Part, Status } from '../../../features/admin/shapes.ts';
import type { RouteExplanation } from '../../../pipeline/explain.ts';
import { formatNumber, formatRate, plural } from '../format.ts';
import { link } from '../route.ts';
import { Badge, IconButton, Input } from '../ui/controls.tsx';
import { Empty, Notice } from '../ui/layout.tsx';
import { StreamSnippets } from './stream-snippets.tsx';

/** A box's height plus the space below it, as in the stylesheet. */
const PITCH = 96;
const BOX_HEIGHT = 84;
const RATE_READINGS = 4;
/** How many characters of a name a narrow box shows. */
const ALWAYS_FITS = 24;
/** With fewer routes, all are in view. */
const SEARCH_FROM = 6;

type Route = Status['routes'][number];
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

/** In the order that the routes name them, so that few wires cross, but those that are down first. */
function partsInOrder({ parts }: Status, kind: Kind, named: string[], withUnused: (id: string) => boolean): Part[] {
  const byId = new Map(parts.filter((part) => part.kind === kind).map((part) => [part.id, part]));
  return [...new Set([...named, ...[...byId.keys()].filter(withUnused)])]
    .flatMap((id) => byId.get(id) ?? [])
    .sort((a, b) => Number(b.state === 'down') - Number(a.state === 'down'));
}

/** The routes that match a search. Those that take the explained message come first, and then the broken ones. */
function routesInOrder(
  { routes, parts }: Status,
  matches: (text: string) => boolean,
  isLit: (id: string) => boolean,
): Route[] {
  const down = new Set(parts.filter(({ state }) => state === 'down').map(({ kind, id }) => `${kind} ${id}`));
  const isBroken = ({ receiver_id, bindings }: Route): boolean =>
    down.has(`receiver ${receiver_id}`) || bindings.some(({ sender_id }) => down.has(`sender ${sender_id}`));
  const rank = (route: Route): number => 2 * Number(isLit(route.id)) + Number(isBroken(route));
  return routes
    .filter(({ id, receiver_id, bindings }) =>
      matches([id, receiver_id, ...bindings.flatMap(({ sender_id, address }) => [sender_id, address])].join(' ')),
    )
    .sort((a, b) => rank(b) - rank(a));
}

/** Long names differ somewhere in their middle or end, so the start that a name shares with another is cut. */
function shortNames(boxes: readonly { id: string }[]): (id: string) => string {
  const sorted = boxes.map(({ id }) => id).sort();
  return (id) => {
    if (id.length <= ALWAYS_FITS) return id;
    const at = sorted.indexOf(id);
    const neighbours = [sorted[at - 1], sorted[at + 1]];
    let shared = 0;
    while (shared < id.length && neighbours.some((other) => other?.startsWith(id.slice(0, shared + 1)))) shared++;
    const cut = Math.min(shared - ALWAYS_FITS / 2, id.length - ALWAYS_FITS);
    return cut > 1 ? `…${id.slice(cut)}` : id;
  };
}

function Wires({ wires, rows }: { wires: Wire[]; rows: number }): VNode {
  const y = (row: number): number => row * PITCH + BOX_HEIGHT / 2;
  const height = Math.max(rows - 1, 0) * PITCH + BOX_HEIGHT;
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
  name: string;
  detail: string;
  rate: number | undefined;
  lit: boolean;
  part?: Part;
  onSnippet?: (() => void) | undefined;
}

function Box({ id, name, detail, rate, lit, part, onSnippet }: BoxProps): VNode {
  const { state = 'up', cause, backlog = 0 } = part ?? {};
  return (
    <li class={`box ${state} ${lit ? 'lit' : ''}`} aria-label={id}>
      <strong title={id}>{name}</strong>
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
  const [search, setSearch] = useState('');
  const words = search.toLowerCase().split(/\s+/);
  const matches = (text: string): boolean => words.every((word) => text.toLowerCase().includes(word));
  const taken = explained.filter(({ received }) => received);
  const isLit = (route: string): boolean => taken.some(({ route_id }) => route_id === route);
  const { streams } = status;
  const routes = routesInOrder(status, matches, isLit);
  const receivers = partsInOrder(
    status,
    'receiver',
    routes.map((route) => route.receiver_id),
    matches,
  );
  const senders = partsInOrder(
    status,
    'sender',
    routes.flatMap((route) => route.bindings.map((to) => to.sender_id)),
    matches,
  );
  const rows = Math.max(receivers.length, routes.length, senders.length);
  if (rows === 0 && !search) {
    return (
      <div class="card">
        <Empty icon="flow" title="No routes yet">
          <p>
            Add a flow in the <a href={link('config')}>config</a>.
          </p>
        </Empty>
      </div>
    );
  }

  // Each column is centred on the tallest, unless that would put a short one out of sight.
  const many = status.routes.length >= SEARCH_FROM;
  const rowOf = (column: { id: string }[], id: string): number =>
    column.findIndex((box) => box.id === id) + (many ? 0 : (rows - column.length) / 2);
  const reaches = (sender: string, route?: string): boolean =>
    taken.some(
      (one) => (route ?? one.route_id) === one.route_id && one.deliveries.some((to) => to.sender_id === sender),
    );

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

  const nameOf = { receiver: shortNames(receivers), route: shortNames(routes), sender: shortNames(senders) };
  const broken = status.parts.filter(({ kind, state }) => kind !== 'session' && state === 'down');

  function partBox(kind: Kind, part: Part, lit: boolean): VNode {
    const { id, transport } = part;
    const stream = kind === 'sender' ? streams.find((one) => one.id === id) : undefined;
    const detail = stream ? `${stream.path} · ${plural(stream.clients, 'reader')}` : transport;
    const onSnippet = stream && (() => setSnippetFor(id));
    return (
      <Box
        key={id}
        id={id}
        name={nameOf[kind](id)}
        detail={detail}
        rate={rateOf(kind, id)}
        lit={lit}
        part={part}
        onSnippet={onSnippet}
      />
    );
  }

  return (
    <>
      {many &&
        broken.map(({ kind, id, cause }) => (
          <Notice key={`${kind} ${id}`} tone="bad">{`The ${kind} ${id} is down: ${cause}`}</Notice>
        ))}
      {(many || search) && (
        <Input label="Search routes" placeholder="A name, topic or destination" value={search} onInput={setSearch} />
      )}
      {rows === 0 && <Notice tone="plain">Nothing matches.</Notice>}
      <div class={`card flow ${many ? 'many' : ''}`}>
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
            const detail = `${plural(bindings.length, 'destination')} · from ${receiver_id}`;
            return (
              <Box
                key={id}
                id={id}
                name={nameOf.route(id)}
                detail={detail}
                rate={rateOf('route', id)}
                lit={isLit(id)}
              />
            );
          })}
        </ul>
        <Wires wires={outbound} rows={rows} />
        <h2>Senders</h2>
        <ul>{senders.map((part) => partBox('sender', part, reaches(part.id)))}</ul>
        {snippetFor && <StreamSnippets first={snippetFor} onClose={() => setSnippetFor(undefined)} />}
      </div>
    </>
  );
}
