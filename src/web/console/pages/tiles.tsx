import type { ComponentChildren, VNode } from 'preact';
import type { Tile } from '../../../features/console/shapes.ts';
import { showValue } from '../data/payload.ts';
import { useSeries } from '../data/series.ts';
import type { TopicStore } from '../data/topic-store.ts';
import { formatAge, formatSpan } from '../format.ts';
import { useTick } from '../hooks.ts';
import { Chart } from '../ui/chart.tsx';
import { Badge } from '../ui/controls.tsx';
import { Reading } from '../ui/reading.tsx';

const SPAN_MS = 6 * 3_600_000;

function TileView({ store, tile, children }: { store: TopicStore; tile: Tile; children: ComponentChildren }): VNode {
  const series = useSeries(store, tile.subject, tile.field);
  const latest = series?.latest;
  const topic = store.topics.get(tile.subject);
  const stale = !latest || !topic || store.isStale({ ...topic, at: latest.at }, tile.stale_after_ms);
  const label = tile.label || tile.subject;
  return (
    <article class={`card tile ${tile.kind}-tile`} aria-label={label}>
      <header class="heading">
        <h2 title={tile.subject}>{label}</h2>
        {stale && series ? (
          <Badge tone="warn">{latest ? `Stale · ${formatSpan(Date.now() - latest.at)}` : 'No value yet'}</Badge>
        ) : (
          <small>{latest && formatAge(Date.now() - latest.at)}</small>
        )}
      </header>
      <Reading text={latest ? showValue(latest.value) : '–'} unit={tile.unit} stale={stale && Boolean(latest)} />
      {tile.kind === 'chart' && <Chart series={series} label={label} stale={stale} spanMs={SPAN_MS} />}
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
