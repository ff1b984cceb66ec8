import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { printable } from '../../../core/display.ts';
import { type Plot, type Range, usePlot } from '../data/plot.ts';
import type { TopicStore } from '../data/topic-store.ts';
import { readingsUrl, type Trace, type TraceName } from '../data/trace.ts';
import { formatReading, formatTime, sentence } from '../format.ts';
import { link } from '../route.ts';
import { Chart, isStates } from './chart.tsx';
import { COLOURS, stateColours } from './chart-drawing.ts';
import { Download, IconButton, Segments } from './controls.tsx';

const DAY_MS = 86_400_000;
export const SPANS = [
  [3_600_000, 'Hour'],
  [DAY_MS, 'Day'],
  [7 * DAY_MS, 'Week'],
  [30 * DAY_MS, 'Month'],
  [365 * DAY_MS, 'Year'],
] as const;

interface PanelProps {
  store: TopicStore;
  series: readonly TraceName[];
  label: string;
  stale?: boolean;
  /** Names a series in the key. Without it, there is only one. */
  heading?: (series: TraceName) => ComponentChildren;
}

const Swatch = ({ colour }: { colour: string }): VNode => <i class="swatch" style={{ background: `var(${colour})` }} />;

function Summary({ trace, plot: { since, loading } }: { trace: Trace; plot: Plot }): VNode {
  if (loading) return <p class="muted">Loading…</p>;
  // Without history there are only the readings that came live, as `Trouble` says.
  if (trace.error && trace.error.status !== 404) return <p class="muted">Not known</p>;
  const all = trace.buckets.filter(({ ts }) => ts + trace.step > since);
  const withBefore = [...(trace.before ? [trace.before] : []), ...all];
  if (isStates(withBefore)) {
    return (
      <p>
        {[...stateColours(withBefore)].slice(0, 8).map(([state, colour]) => (
          <span key={state}>
            <Swatch colour={colour} />
            {printable(state)}
          </span>
        ))}
      </p>
    );
  }
  const buckets = all.filter(({ mean }) => mean !== null);
  if (buckets.length === 0) return <p class="muted">No readings in this time</p>;
  const count = buckets.reduce((sum, bucket) => sum + bucket.count, 0);
  const mean = buckets.reduce((sum, bucket) => sum + ((bucket.mean as number) * bucket.count) / count, 0);
  const figures = {
    Lowest: Math.min(...buckets.map(({ min }) => min as number)),
    Highest: Math.max(...buckets.map(({ max }) => max as number)),
    Mean: Math.abs(mean) < 100 ? Number(mean.toPrecision(4)) : Math.round(mean * 10) / 10,
  };
  return (
    <p>
      {Object.entries(figures).map(([name, value]) => (
        <span key={name}>
          <small>{name}</small> <b>{formatReading(value)}</b>
        </span>
      ))}
    </p>
  );
}

function Trouble({ traces }: Plot): VNode | null {
  const error = traces.find((trace) => trace.error)?.error;
  if (!error) return null;
  if (error.status !== 404) return <p class="muted">{sentence(`${error.message}.`)}</p>;
  return (
    <p class="muted">
      This shows only what arrives while it is open. To keep readings, add <code>history: {'{}'}</code> to the{' '}
      <a href={link('config')}>config</a>.
    </p>
  );
}

/** A chart with its range, its figures and its downloads. */
export function ChartPanel({ store, series, label, stale, heading }: PanelProps): VNode {
  const [range, setRange] = useState<Range>(SPANS[heading ? 1 : 0][0]);
  const plot = usePlot(store, series, range);
  const { since, until, traces } = plot;
  const width = until - since;
  const showAround = (middle: number, span: number): void =>
    setRange({ since: Math.max(0, Math.round(middle - span / 2)), until: Math.max(1, Math.round(middle + span / 2)) });
  const middle = since + width / 2;
  const isFixed = typeof range !== 'number';
  const csv = isFixed ? { since, until } : { since: `${range}ms` };
  return (
    <>
      <div class="chart-range">
        <Segments<Range> label="Time shown" value={range} options={SPANS} onChange={setRange} />
        <span>
          <IconButton repeats icon="left" label="Earlier" onClick={() => showAround(middle - width / 2, width)} />
          <IconButton
            repeats
            icon="right"
            label="Later"
            disabled={!isFixed}
            onClick={() => showAround(middle + width / 2, width)}
          />
          <IconButton
            repeats
            icon="plus"
            label="Zoom in"
            disabled={width < 1000}
            onClick={() => showAround(middle, width / 2)}
          />
          <IconButton repeats icon="minus" label="Zoom out" onClick={() => showAround(middle, width * 2)} />
        </span>
        {isFixed && (
          <small>{[since, until].map((time) => formatTime(new Date(time).toISOString())).join(' to ')}</small>
        )}
      </div>
      <Chart plot={plot} label={label} stale={stale && !isFixed} onRange={setRange} />
      <ul class="chart-key">
        {traces.map((trace, index) => (
          <li key={trace.subject + trace.field}>
            {heading && (
              <strong>
                {!isStates(trace.buckets) && <Swatch colour={COLOURS[index] as string} />}
                {heading(trace)}
              </strong>
            )}
            <Summary trace={trace} plot={plot} />
            {!trace.error && <Download href={readingsUrl(trace, { ...csv, format: 'csv' })}>CSV</Download>}
          </li>
        ))}
      </ul>
      <Trouble {...plot} />
    </>
  );
}
