import type { ComponentChildren, VNode } from 'preact';
import { showsAlert, type Tile, type TileAlert } from '../../../features/console/boards/shapes.ts';
import { showValue } from '../data/payload.ts';
import { DEFAULT_TILE_SPAN_MS, usePlot } from '../data/plot.ts';
import type { Latest, TopicStore } from '../data/topic-store.ts';
import { formatAge, formatSpan } from '../format.ts';
import { useTick } from '../hooks.ts';
import { Chart } from '../ui/chart.tsx';
import { Badge } from '../ui/controls.tsx';
import { Icon } from '../ui/icon.tsx';
import { Reading } from '../ui/reading.tsx';
import type { CommandSender } from './board-requests.ts';
import { Control, isControl } from './control-tiles.tsx';

interface TileProps {
  store: TopicStore;
  tile: Tile;
}

function TileChart({ store, tile, label, stale }: TileProps & { label: string; stale: boolean }): VNode {
  return <Chart plot={usePlot(store, [tile], tile.span_ms ?? DEFAULT_TILE_SPAN_MS)} label={label} stale={stale} />;
}

function ageText(latest: Latest | undefined, stale: boolean): string {
  if (!latest) return 'No value yet';
  if (latest.ageUnknown) return 'Age unknown';
  const age = Date.now() - latest.at;
  if (latest.restored) return `${stale ? 'Stale · ' : ''}${formatSpan(age)} or more`;
  return stale ? `Stale · ${formatSpan(age)}` : formatAge(age);
}

interface TileViewProps extends TileProps {
  alerts: readonly TileAlert[];
  sender: CommandSender | undefined;
  children: ComponentChildren;
}

function TileView({ store, tile, alerts, sender, children }: TileViewProps): VNode {
  const latest = store.latest(tile.subject, tile.field);
  const stale = !latest || store.isStale(latest, tile.stale_after_ms);
  const label = tile.label || tile.subject || 'Button';
  const age = ageText(latest, stale);
  const reports = tile.subject !== '';
  return (
    <article class={`card tile ${tile.kind}-tile${alerts.length > 0 ? ' alarmed' : ''}`} aria-label={label}>
      <header class="heading">
        <h2 title={tile.subject}>{label}</h2>
        {reports &&
          store.generation > 0 &&
          (stale || latest.ageUnknown ? <Badge tone="warn">{age}</Badge> : <small>{age}</small>)}
      </header>
      {reports && (
        <Reading text={latest ? showValue(latest.value) : '–'} unit={tile.unit} stale={stale && Boolean(latest)} />
      )}
      {alerts.map(({ alert, message }) => (
        <p key={alert} class="alarm" role="alert">
          <Icon name="warning" />
          {message}
        </p>
      ))}
      {tile.kind === 'chart' && <TileChart store={store} tile={tile} label={label} stale={stale} />}
      {sender && isControl(tile) && <Control store={store} tile={tile} sender={sender} />}
      {children}
    </article>
  );
}

interface TilesProps {
  store: TopicStore;
  tiles: readonly Tile[];
  alerts: readonly TileAlert[] | undefined;
  /** Absent: controls only show their devices' states. */
  sender: CommandSender | undefined;
  editing?: ((tile: Tile, index: number) => VNode) | undefined;
}

export function Tiles({ store, tiles, alerts = [], sender, editing }: TilesProps): VNode {
  useTick(500);
  return (
    <div class="tiles">
      {tiles.map((tile, index) => (
        <TileView
          key={tile.id}
          store={store}
          tile={tile}
          sender={sender}
          alerts={alerts.filter((alert) => showsAlert(tile, alert))}
        >
          {editing?.(tile, index)}
        </TileView>
      ))}
    </div>
  );
}
