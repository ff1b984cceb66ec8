import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { printable } from '../../../core/display.ts';
import { LARGEST_PLOTTED } from '../data/payload.ts';
import type { Plot } from '../data/plot.ts';
import type { Trace, TraceBucket } from '../data/trace.ts';
import { formatReading } from '../format.ts';
import { useSize } from '../hooks.ts';
import { COLOURS, drawNumbers, drawStates, type Surface, timeOf } from './chart-drawing.ts';

const DAY_MS = 86_400_000;
const LANE = { height: 24, alone: 56, gap: 6 };
/** A shorter drag is a click. */
const LEAST_DRAG = 8;

interface ChartProps {
  plot: Plot;
  label: string;
  stale?: boolean;
  /** Lets a range be dragged. */
  onRange?: ((range: { since: number; until: number }) => void) | undefined;
}

interface Line {
  trace: Trace;
  buckets: TraceBucket[];
  /** Series of one field share a scale, and states have none. */
  scale: number | undefined;
}

export function isStates(buckets: readonly TraceBucket[]): boolean {
  return buckets.length > 0 && buckets.filter(({ states }) => states).length > buckets.length / 2;
}

function linesOf({ traces }: Plot): Line[] {
  const fields: string[] = [];
  return traces.map((trace) => {
    const buckets = [...(trace.before?.states ? [trace.before] : []), ...trace.buckets];
    if (isStates(buckets)) return { trace, buckets, scale: undefined };
    if (!fields.includes(trace.field)) fields.push(trace.field);
    const drawable = buckets.filter(({ min, max }) => Math.max(-(min ?? 0), max ?? 0) <= LARGEST_PLOTTED);
    return { trace, buckets: drawable, scale: fields.indexOf(trace.field) };
  });
}

/** A steady value sits in the middle of a narrow range. `below` is the share of the height that is left for states. */
function valueRange(lines: readonly Line[], scale: number, since: number, below: number): [number, number] {
  const shown = lines
    .flatMap(({ buckets, trace, ...line }) =>
      line.scale === scale ? buckets.filter(({ ts }) => ts + trace.step > since) : [],
    )
    .filter(({ mean }) => mean !== null);
  if (shown.length === 0) return [0, 1];
  const min = Math.min(...shown.map((bucket) => bucket.min as number));
  const max = Math.max(...shown.map((bucket) => bucket.max as number));
  const margin = Math.max((max - min) * 0.12 || Math.abs(max) * 0.02 || 1, Math.abs(max) * 1e-9, 1e-15);
  return [min - margin - ((max - min + 2 * margin) * below) / (1 - below), max + margin];
}

function timeText(time: number, stepMs: number, withDate = false): string {
  const date = new Date(time);
  const day = date.toLocaleDateString(
    undefined,
    stepMs >= 28 * DAY_MS ? { month: 'short', year: 'numeric' } : { day: 'numeric', month: 'short' },
  );
  const clock = date.toLocaleTimeString(undefined, {
    timeStyle: stepMs < 60_000 ? 'medium' : 'short',
    hourCycle: 'h23',
  });
  if (withDate) return `${day} ${clock}`;
  return stepMs >= DAY_MS || time === new Date(time).setHours(0, 0, 0, 0) ? day : clock;
}

function describe({ min, max, mean, states }: TraceBucket): string {
  if (states || mean === null) return printable(Object.keys(states ?? {}).join(', '));
  return min === max ? formatReading(mean) : `${formatReading(min as number)} to ${formatReading(max as number)}`;
}

function hoverText(lines: readonly Line[], { since, until }: Plot, time: number): string {
  let when = '';
  const values = lines.map(({ trace: { step }, buckets, scale }) => {
    const distance = (bucket: TraceBucket): number => Math.abs(timeOf(bucket, step, until) - time);
    const near = buckets.filter((one) => distance(one) < Math.max(step, (until - since) / 40));
    const [nearest] = near.sort((a, b) => distance(a) - distance(b));
    when ||= timeText(nearest?.ts ?? time, step, until - since > DAY_MS / 2);
    const held = scale === undefined ? buckets.findLast(({ ts }) => ts <= time) : undefined;
    if (held && held.ts + step < time) return printable(held.last ?? '–');
    return held || nearest ? describe((held ?? nearest) as TraceBucket) : '–';
  });
  return values.every((value) => value === '–') ? '' : `${values.join(' · ')} at ${when}`;
}

type Current = () => ChartProps & { lines: Line[] };

function plotOptions(host: HTMLElement, current: Current, onHover: (text: string) => void): uPlot.Options {
  // Read at each draw, so that the chart follows the theme and goes grey when stale.
  const colour = (name: string): string => getComputedStyle(host).getPropertyValue(name);
  const { fontFamily } = getComputedStyle(host);
  const axis = { stroke: () => colour('--muted'), font: `12px ${fontFamily}`, ticks: { show: false } };
  const lanes = (): Line[] => current().lines.filter(({ scale }) => scale === undefined);
  const onScale = (scale: number): number => current().lines.findIndex((line) => line.scale === scale);

  const draw = (chart: uPlot): void => {
    const { plot, lines } = current();
    const { ctx: context, bbox } = chart;
    const ratio = uPlot.pxRatio;
    const surface: Surface = { context, ratio, colour, x: (time) => chart.valToPos(time, 'x', true) };
    const most = lanes().length === lines.length ? LANE.alone : LANE.height;
    const pitch = Math.min((most + LANE.gap) * ratio, bbox.height / lines.length);
    context.save();
    context.font = `${12 * ratio}px ${fontFamily}`;
    context.beginPath();
    context.rect(bbox.left, 0, bbox.width + 4 * ratio, bbox.top + bbox.height);
    context.clip();
    for (const [index, line] of lines.entries()) {
      const { trace, buckets, scale } = line;
      const view = { ...plot, step: trace.step };
      if (scale === undefined) {
        const top = bbox.top + bbox.height - (lanes().length - lanes().indexOf(line)) * pitch;
        drawStates(surface, buckets, { ...view, top, height: pitch - LANE.gap * ratio });
      } else {
        const y = (value: number): number => chart.valToPos(value, `y${scale}`, true);
        drawNumbers(surface, buckets, { ...view, y, paint: COLOURS[index] as string });
      }
    }
    context.restore();
  };
  const range =
    (scale: number) =>
    (chart: uPlot): [number, number] => {
      const below = Math.min(0.6, (lanes().length * (LANE.height + LANE.gap)) / Math.max(1, chart.height - 40));
      return valueRange(current().lines, scale, current().plot.since, below);
    };
  const valueAxis = (scale: number): uPlot.Axis => ({
    ...axis,
    scale: `y${scale}`,
    side: scale === 0 ? 3 : 1,
    stroke: () => colour(onScale(1) < 0 ? '--muted' : (COLOURS[onScale(scale)] as string)),
    space: (_, _axis, _min, _max, height) => Math.min(48, height / 5),
    grid: { show: scale === 0, stroke: () => (onScale(0) < 0 ? 'transparent' : colour('--line')), width: 1 },
    values: (_, splits) => splits.map((split) => (onScale(scale) < 0 ? '' : formatReading(split))),
    size: (_, labels) =>
      onScale(scale) < 0 ? 24 : 12 + 7 * Math.max(2, ...(labels ?? []).map(({ length }) => length)),
  });
  const select = (chart: uPlot): void => {
    const { left, width } = chart.select;
    const [since, until] = [left, left + width].map((at) => Math.round(chart.posToVal(at, 'x'))) as [number, number];
    if (width >= LEAST_DRAG && until - since >= 100) current().onRange?.({ since, until });
    chart.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
  };
  const hover = (chart: uPlot): void => {
    const { left = -1 } = chart.cursor;
    onHover(left < 0 ? '' : hoverText(current().lines, current().plot, chart.posToVal(left, 'x')));
  };
  return {
    width: 0,
    height: 0,
    ms: 1,
    padding: [10, 4, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: Boolean(current().onRange), y: false, setScale: false } },
    scales: Object.fromEntries(COLOURS.map((_, scale) => [`y${scale}`, { range: range(scale) }])),
    series: [{}, ...COLOURS.map((_, scale) => ({ scale: `y${scale}`, paths: () => null, points: { show: false } }))],
    hooks: { draw: [draw], setSelect: [select], setCursor: [hover] },
    axes: [
      {
        ...axis,
        size: 28,
        space: 80,
        grid: { show: false },
        values: (_, splits, _axis, _space, step) => splits.map((time) => timeText(time, step)),
      },
      valueAxis(0),
      valueAxis(1),
    ],
  };
}

/** It draws whenever its parent renders. A silence shows as empty space, also up to the present. */
export function Chart(props: ChartProps): VNode {
  const { plot, label, stale } = props;
  const [host, size] = useSize<HTMLDivElement>();
  const chart = useRef<uPlot | undefined>(undefined);
  const [hovered, setHovered] = useState('');
  const current = useRef({ ...props, lines: [] as Line[] });
  current.current = { ...props, lines: linesOf(plot) };

  useEffect(() => {
    const element = host.current as HTMLElement;
    chart.current = new uPlot(
      plotOptions(element, () => current.current, setHovered),
      undefined,
      element,
    );
    return () => chart.current?.destroy();
  }, []);

  useEffect(() => chart.current?.setSize(size), [size]);
  // Only the corners are given as data, since the readings are drawn apart.
  useEffect(() => chart.current?.setData([[plot.since, plot.until], ...COLOURS.map(() => [0, 1])]), [plot]);

  return (
    <div class={stale ? 'chart stale' : 'chart'} role="img" aria-busy={plot.loading} aria-label={`Chart of ${label}`}>
      <div ref={host} />
      {hovered && <output>{hovered}</output>}
    </div>
  );
}
