import type { ComponentChildren, VNode } from 'preact';
import type { Tile } from '../../../features/console/shapes.ts';
import { showValue } from '../data/payload.ts';
import { DEFAULT_TILE_SPAN_MS, usePlot } from '../data/plot.ts';
import type { Latest, TopicStore } from '../data/topic-store.ts';
import { formatAge, formatSpan } from '../format.ts';
import { useTick } from '../hooks.ts';
import { Chart } from '../ui/chart.tsx';
import { Badge } from '../ui/controls.tsx';
import { Reading } from '../ui/reading.tsx';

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

function TileView({ store, tile, children }: TileProps & { children: ComponentChildren }): VNode {
  const latest = store.latest(tile.subject, tile.field);
  const stale = !latest || store.isStale(latest, tile.stale_after_ms);
  const label = tile.label || tile.subject;
  const age = ageText(latest, stale);
  return (
    <article class={`card tile ${tile.kind}-tile`} aria-label={label}>
      <header class="heading">
        <h2 title={tile.subject}>{label}</h2>
        {store.generation > 0 && (stale || latest.ageUnknown ? <Badge tone="warn">{age}</Badge> : <small>{age}</small>)}
      </header>
      <Reading text={latest ? showValue(latest.value) : '–'} unit={tile.unit} stale={stale && Boolean(latest)} />
      {tile.kind === 'chart' && <TileChart store={store} tile={tile} label={label} stale={stale} />}
      {children}
    </article>
  );
}

interface TilesProps {
  store: TopicStore;
  tiles: readonly Tile[];
  controls?: ((index: number) => VNode) | undefined;
}

export function Tiles({ store, tiles, controls }: TilesProps): VNode {
  useTick(500);
  return (
    <div class="tiles">
      {tiles.map((tile, index) => (
        <TileView key={index} store={store} tile={tile}>
          {controls?.(index)}
        </TileView>
      ))}
    </div>
  );
}
