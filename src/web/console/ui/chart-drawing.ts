// The readings of a chart, drawn on uPlot's canvas. uPlot itself draws the axes, and follows the pointer.
import { printable } from '../../../core/display.ts';
import { gapAfter, type TraceBucket } from '../data/trace.ts';

export const COLOURS = ['--plot', '--plot-2', '--plot-3', '--plot-4', '--plot-5', '--plot-6'];
const AT_REST = /^(false|off|closed?|offline|idle|clear|no|none)$/i;

/** In canvas pixels. */
export interface Surface {
  context: CanvasRenderingContext2D;
  ratio: number;
  x(time: number): number;
  colour(name: string): string;
}

/** A bucket is drawn at its middle, but never in the future. */
export const timeOf = ({ ts }: TraceBucket, step: number, until: number): number => Math.min(until, ts + step / 2);

/** The mean as a line that breaks at each silence, over a bar from each bucket's lowest to its highest. */
export function drawNumbers(
  { context, ratio, x, colour }: Surface,
  buckets: readonly TraceBucket[],
  { step, until, y, paint }: { step: number; until: number; y(value: number): number; paint: string },
): void {
  const gap = gapAfter(buckets, step);
  const width = Math.max(1.5 * ratio, x(step) - x(0));
  const [line, ranges, dots] = [new Path2D(), new Path2D(), new Path2D()];
  const joins = (index: number): boolean => {
    const [before, after] = [buckets[index - 1], buckets[index]];
    return before?.mean != null && after?.mean != null && after.ts - before.ts <= gap;
  };
  for (const [index, bucket] of buckets.entries()) {
    const { min, max, mean } = bucket;
    if (min === null || max === null || mean === null) continue;
    const [left, top] = [x(timeOf(bucket, step, until)), y(mean)];
    if (max > min) ranges.rect(left - width / 2, y(max), width, y(min) - y(max));
    if (joins(index)) line.lineTo(left, top);
    else line.moveTo(left, top);
    // A reading with a gap on both sides has no line, so it needs a dot. So does the newest.
    if (joins(index + 1) || (joins(index) && index < buckets.length - 1)) continue;
    dots.moveTo(left, top);
    dots.arc(left, top, 3 * ratio, 0, 2 * Math.PI);
  }
  context.fillStyle = context.strokeStyle = colour(paint);
  context.lineWidth = 2 * ratio;
  context.lineJoin = 'round';
  context.globalAlpha = 0.45;
  context.fill(ranges);
  context.globalAlpha = 1;
  context.stroke(line);
  context.fill(dots);
}

/** Each state that the buckets hold, with the name of its colour. */
export function stateColours(buckets: readonly TraceBucket[]): Map<string, string> {
  const states = [...new Set(buckets.flatMap((bucket) => Object.keys(bucket.states ?? {})))].sort();
  const active = states.filter((state) => !AT_REST.test(state));
  return new Map(states.map((state) => [state, COLOURS[active.indexOf(state) % COLOURS.length] ?? '--edge']));
}

/** A bar for as long as each state held. A bucket with several shows them all, so a brief one is never hidden. */
export function drawStates(
  { context, ratio, x, colour }: Surface,
  buckets: readonly TraceBucket[],
  { step, since, until, top, height }: Record<'step' | 'since' | 'until' | 'top' | 'height', number>,
): void {
  const gap = gapAfter(buckets, step);
  const colours = stateColours(buckets);
  const bars: { state: string; from: number; to: number }[] = [];
  for (const [index, { ts, last }] of buckets.entries()) {
    if (last === undefined) continue;
    const next = buckets[index + 1]?.ts ?? until;
    const to = next - ts <= gap ? next : ts + step;
    const open = bars.at(-1);
    if (open?.state === last && open.to >= ts) open.to = to;
    else bars.push({ state: last, from: Math.max(since, ts), to });
  }
  const paint = (state: string, from: number, to: number, part = 0, parts = 1): void => {
    context.fillStyle = colour(colours.get(state) ?? '--edge');
    context.fillRect(x(from), top + (part * height) / parts, Math.max(2 * ratio, x(to) - x(from)), height / parts);
  };
  const widestFirst = bars.filter(({ from, to }) => to >= from).sort((a, b) => b.to - b.from - (a.to - a.from));
  for (const { state, from, to } of widestFirst) paint(state, from, to);
  for (const { ts, states = {} } of buckets) {
    const all = Object.keys(states).sort();
    if (all.length > 1) for (const [part, state] of all.entries()) paint(state, ts, ts + step, part, all.length);
  }
  context.textAlign = 'center';
  context.textBaseline = 'middle';
  for (const { state, from, to } of widestFirst) {
    if (context.measureText(state).width + 12 * ratio > x(to) - x(from)) continue;
    context.fillStyle = colour(AT_REST.test(state) ? '--text' : '--on-accent');
    context.fillText(printable(state), (x(from) + x(to)) / 2, top + height / 2);
  }
}
