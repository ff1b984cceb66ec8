import { silenceLimit } from '../../../core/cadence.ts';
import type { Value } from '../../../match/readings.ts';
import { API, type ApiError, call } from '../api.ts';
import { plotValue } from './payload.ts';
import type { TopicStore } from './topic-store.ts';

const MAX_LIVE_POINTS = 2000;
/** Between two requests for the newest readings. */
const PAUSE = { ofStep: 0.25, atLeast: 1000, atMost: 30_000 };

export interface TraceName {
  subject: string;
  field: string;
}

/** As the gateway answers with `states=true`. */
export interface TraceBucket {
  ts: number;
  min: number | null;
  max: number | null;
  mean: number | null;
  count: number;
  states?: Record<string, number>;
  last?: string;
}

interface Answer {
  buckets: TraceBucket[];
  before?: [number, Value];
}

export interface View {
  since: number;
  /** Absent: the present, as it moves on. */
  until: number | undefined;
  step: number;
  /** Names the range that was chosen, which `since` alone does not while it moves. */
  range: string;
}

function bucketOf(ts: number, value: unknown): TraceBucket | undefined {
  const number = plotValue(value);
  if (number !== undefined) return { ts, min: number, max: number, mean: number, count: 1 };
  if (typeof value !== 'string' && typeof value !== 'boolean') return undefined;
  return { ts, min: null, max: null, mean: null, count: 1, states: { [String(value)]: 1 }, last: String(value) };
}

export function readingsUrl({ subject, field }: TraceName, query: Record<string, string | number | undefined>): string {
  const given = Object.entries({ subject, field, ...query }).filter(([, value]) => value !== undefined);
  return `${API}/readings?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

const median = (numbers: number[]): number => numbers.sort((a, b) => a - b)[(numbers.length - 1) >> 1] ?? 0;

/** Two buckets that start further apart than this have a silence between them. A state that only changes has none. */
export function gapAfter(buckets: readonly TraceBucket[], step: number): number {
  const repeats = buckets.filter(({ last }, index) => last === buckets[index - 1]?.last).length;
  const pairs = buckets.slice(1).map(({ ts }, index) => ts - (buckets[index] as TraceBucket).ts);
  if (buckets.every(({ states }) => states) && repeats <= pairs.length / 2) return Number.POSITIVE_INFINITY;
  const usual = median(pairs);
  const every = usual / median(buckets.map(({ count }) => count)) || 0;
  return Math.max(silenceLimit({ every, onChange: false }), 1.5 * usual, 1.5 * step);
}

/** What a chart draws of one series: the gateway's buckets, and after those whatever has arrived live. */
export class Trace implements TraceName {
  readonly subject: string;
  readonly field: string;
  step = 1;
  /** The reading before the range, from which a state goes on. */
  before: TraceBucket | undefined;
  error: ApiError | undefined;
  readonly #store: TopicStore;
  #fetched: TraceBucket[] = [];
  #live: TraceBucket[] = [];
  #seenAt: number | undefined;
  #range = '';
  #asked = { key: '', at: 0, valueAt: undefined as number | undefined };
  #busy = false;

  constructor(store: TopicStore, { subject, field }: TraceName) {
    this.#store = store;
    this.subject = subject;
    this.field = field;
  }

  get buckets(): TraceBucket[] {
    const end = (this.#fetched.at(-1)?.ts ?? Number.NEGATIVE_INFINITY) + this.step + PAUSE.atLeast / 4;
    return [...this.#fetched, ...this.#live.filter(({ ts }) => ts >= end)];
  }

  /** Until then, its buckets are those of the range before. */
  isAnswered(range: string): boolean {
    return this.#range === range;
  }

  /** When its readings begin. Minus infinity if that is before the range, or is not known yet. */
  start(range: string): number {
    if (!this.isAnswered(range) || this.before) return Number.NEGATIVE_INFINITY;
    return (this.#fetched[0] ?? this.#live[0])?.ts ?? Number.POSITIVE_INFINITY;
  }

  /** Call it at each render. It asks the gateway only when the view or the series has changed. */
  follow(view: View): void {
    const latest = this.#store.latest(this.subject, this.field);
    const isLive = view.until === undefined;
    if (!isLive) this.#live = [];
    else if (latest && !latest.ageUnknown && latest.at > (this.#seenAt ?? 0) + 50) {
      const bucket = bucketOf(latest.at + this.#store.clockLead, latest.value);
      if (bucket) this.#live = [...this.#live.slice(-MAX_LIVE_POINTS), bucket];
      this.#seenAt = latest.at;
    }
    const key = `${view.range} ${view.step} ${this.#store.generation}`;
    const pause = Math.min(PAUSE.atMost, Math.max(PAUSE.atLeast, view.step * PAUSE.ofStep));
    const waited = Date.now() - this.#asked.at;
    const hasNews = this.error ? waited > PAUSE.atMost : isLive && latest?.at !== this.#asked.valueAt && waited > pause;
    if (this.#busy || (key === this.#asked.key && !hasNews)) return;
    const from = key === this.#asked.key && !this.error ? this.#fetched.at(-1)?.ts : undefined;
    this.#asked = { key, at: Date.now(), valueAt: latest?.at };
    void this.#fetch(view, from);
  }

  /** With `from`, only the buckets from that one on are asked for. */
  async #fetch({ since, until, step, range }: View, from: number | undefined): Promise<void> {
    const start = Math.max(0, from ?? (until === undefined ? Math.floor(since / step) * step : since));
    const query = { since: start, until, step, states: 'true', token: this.#store.source.token };
    this.#busy = true;
    try {
      const { buckets, before } = await call<Answer>('GET', readingsUrl(this, query));
      const earlier = from === undefined ? [] : this.#fetched.filter(({ ts }) => ts < from);
      const passed = earlier.filter(({ ts }) => ts + step <= since);
      if (from === undefined) this.before = before && bucketOf(...before);
      else this.before = passed.at(-1) ?? this.before;
      this.#fetched = [...earlier.slice(passed.length), ...buckets];
      if (buckets.length > 0) this.#live = this.#live.filter(({ ts }) => ts > (buckets.at(-1) as TraceBucket).ts);
      this.error = undefined;
      this.step = step;
    } catch (error) {
      this.error = error as ApiError;
      if (range !== this.#range) this.#fetched = [];
    }
    this.#range = range;
    this.#busy = false;
  }
}
