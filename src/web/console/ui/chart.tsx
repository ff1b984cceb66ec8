import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import type { Series } from '../data/series.ts';
import { formatNumber } from '../format.ts';
import { useSize } from '../hooks.ts';

const SHORTEST_SPAN_S = 60;
const TIME_STEPS_S = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200, 86_400];

interface ChartProps {
  series: Series | undefined;
  label: string;
  stale: boolean;
  /** The most time to show. */
  spanMs: number;
}

function clockTime(seconds: number, withSeconds: boolean): string {
  return new Date(seconds * 1000).toLocaleTimeString(undefined, {
    timeStyle: withSeconds ? 'medium' : 'short',
    hourCycle: 'h23',
  });
}

/** A reading with a gap on both sides has no line, so it needs a dot. So does the newest. */
function lonePoints({ data: [, values = []] }: uPlot): number[] {
  const lone = (index: number): boolean => values[index - 1] == null && values[index + 1] == null;
  return [...values.keys()].filter((index) => values[index] != null && (lone(index) || index === values.length - 1));
}

/** A steady value sits in the middle of a narrow range, where uPlot would stretch the axis down to zero. */
function valueRange(_: uPlot, min: number | null, max: number | null): uPlot.Range.MinMax {
  if (min === null || max === null) return [0, 1];
  const margin = Math.max((max - min) * 0.12 || Math.abs(max) * 0.02 || 1, Math.abs(max) * 1e-9, 1e-15);
  return [min - margin, max + margin];
}

function plotOptions(host: HTMLElement, onHover: (text: string) => void): uPlot.Options {
  // Read at each draw, so that the chart follows the theme and goes grey when stale.
  const colour = (name: string) => (): string => getComputedStyle(host).getPropertyValue(name);
  const axis = { stroke: colour('--muted'), font: `12px ${getComputedStyle(host).fontFamily}`, ticks: { show: false } };
  const showHovered = ({ cursor: { idx }, data: [times, values] }: uPlot): void => {
    const value = idx == null ? undefined : values?.[idx];
    onHover(value == null ? '' : `${formatNumber(value)} at ${clockTime(times[idx ?? 0] ?? 0, true)}`);
  };
  return {
    width: 0,
    height: 0,
    padding: [10, 28, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { y: { range: valueRange } },
    hooks: { setCursor: [showHovered] },
    axes: [
      {
        ...axis,
        size: 28,
        space: 80,
        incrs: TIME_STEPS_S,
        grid: { show: false },
        values: (_, splits, _axis, _space, step) => splits.map((time) => clockTime(time, step < 60)),
      },
      {
        ...axis,
        space: (_, _axis, _min, _max, height) => Math.min(48, height / 5),
        grid: { stroke: colour('--line'), width: 1 },
        values: (_, splits) => splits.map(formatNumber),
        size: (_, labels) => 12 + 7 * Math.max(2, ...(labels ?? []).map((label) => label.length)),
      },
    ],
    series: [
      {},
      {
        stroke: colour('--plot'),
        fill: colour('--plot-fill'),
        width: 2,
        points: { show: true, filter: lonePoints, size: 6, fill: colour('--plot') },
      },
    ],
  };
}

/** Its right edge is always the present, so a silence shows as empty space. It draws whenever its parent renders. */
export function Chart({ series, label, stale, spanMs }: ChartProps): VNode {
  const [host, size] = useSize<HTMLDivElement>();
  const plot = useRef<uPlot | undefined>(undefined);
  const [hovered, setHovered] = useState('');

  useEffect(() => {
    const element = host.current as HTMLElement;
    plot.current = new uPlot(plotOptions(element, setHovered), [[], []], element);
    return () => plot.current?.destroy();
  }, []);

  useEffect(() => plot.current?.setSize(size), [size]);

  useEffect(() => {
    const { times = [], values = [] } = series ?? {};
    const max = Date.now() / 1000;
    const min = Math.min(max - SHORTEST_SPAN_S, Math.max(times[0] ?? max, max - spanMs / 1000));
    plot.current?.setData([times, values], false);
    plot.current?.setScale('x', { min, max });
  });

  return (
    <div class={stale ? 'chart stale' : 'chart'} role="img" aria-label={`Chart of ${label}`}>
      <div ref={host} />
      {hovered && <output>{hovered}</output>}
    </div>
  );
}
