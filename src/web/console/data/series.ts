import { useEffect, useState } from 'preact/hooks';
import { isRecord, type Path, parsePath, valueAt } from '../../../match/path.ts';
import { plotValue, readPayload } from './payload.ts';
import type { TopicStore } from './topic-store.ts';

const MAX_POINTS = 1200;
const MAX_SPAN_MS = 24 * 3_600_000;

/** One field of one topic over time, in bounded memory. A null is a gap. */
export class Series {
  /** In seconds, as the chart wants them. */
  times: number[] = [];
  values: (number | null)[] = [];
  /** The field's last value of any type, and when it came. */
  latest: { value: unknown; at: number } | undefined;
  readonly #path: Path;

  constructor(field: string) {
    this.#path = parsePath(field) ?? [];
  }

  add(at: number, payload: unknown): void {
    const value = valueAt(payload, this.#path);
    // Some devices send only the fields that changed, so an object without this one says nothing about it.
    if (value === undefined && isRecord(payload)) return;
    if (value !== undefined) this.latest = { value, at };
    this.#push(at, plotValue(value) ?? null);
  }

  addGap(): void {
    const last = this.times.at(-1);
    if (last !== undefined) this.#push(last * 1000 + 1, null);
  }

  #push(at: number, value: number | null): void {
    if (at / 1000 <= (this.times.at(-1) ?? 0) || (value === null && this.values.at(-1) === null)) return;
    this.times.push(at / 1000);
    this.values.push(value);
    if (this.times.length > MAX_POINTS) this.#thin(at);
  }

  /** Keeps the newest third whole. Of the rest it keeps every gap, and points no closer than their even share of the time. */
  #thin(now: number): void {
    const { times, values } = this;
    const whole = times.length - MAX_POINTS / 3;
    const oldest = Math.max(times[0] as number, (now - MAX_SPAN_MS) / 1000);
    const step = ((times[whole] as number) - oldest) / (MAX_POINTS / 4);
    [this.times, this.values] = [[], []];
    let due = oldest;
    for (const [index, time] of times.entries()) {
      const value = values[index] ?? null;
      const isGap = value === null && (this.values.at(-1) ?? null) !== null;
      if (index < whole && !isGap && (value === null || time < due)) continue;
      if (value !== null) due = time + step;
      this.times.push(time);
      this.values.push(value);
    }
  }
}

/** The gateway's history of a field, and then whatever arrives live. */
export function useSeries(store: TopicStore, subject: string, field: string): Series | undefined {
  const [loaded, setLoaded] = useState<{ series: Series; subject: string; field: string }>();
  useEffect(() => {
    let stop: (() => void) | undefined;
    let current = true;
    const begin = (samples: [number, string][]): void => {
      if (!current) return;
      const series = new Series(field);
      for (const [age, text] of samples) {
        if (text === '') series.addGap();
        else series.add(Date.now() - age, readPayload(text));
      }
      const topic = store.topics.get(subject);
      if (topic) series.add(topic.at, topic.payload);
      stop = store.watch(subject, ({ at, payload }, afterSilence) => {
        if (afterSilence) series.addGap();
        series.add(at, payload);
      });
      setLoaded({ series, subject, field });
    };
    store.source.history(subject).then(begin, () => begin([]));
    return () => {
      current = false;
      stop?.();
    };
  }, [store, store.generation, subject, field]);
  return loaded?.subject === subject && loaded.field === field ? loaded.series : undefined;
}
