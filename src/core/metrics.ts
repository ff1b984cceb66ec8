export type Labels = Readonly<Record<string, string>>;

/** Hot paths hold one of these and write `counter.value++`. */
export interface Counter {
  value: number;
}

export interface MetricSeries {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge';
  readonly labels: Labels;
  readonly value: number;
}

/** A tree of counters and gauges. A child adds labels, and its series go when it is disposed. */
export class Metrics {
  readonly #labels: Labels;
  readonly #parent: Metrics | undefined;
  readonly #series = new Map<string, MetricSeries>();
  readonly #children = new Set<Metrics>();

  constructor(labels: Labels = {}, parent?: Metrics) {
    this.#labels = labels;
    this.#parent = parent;
  }

  child(labels: Labels): Metrics {
    const child = new Metrics({ ...this.#labels, ...labels }, this);
    this.#children.add(child);
    return child;
  }

  /** The same name and labels give the same counter. Names carry no product prefix and end in `_total`. */
  counter(name: string, help: string, labels: Labels = {}): Counter {
    const key = name + JSON.stringify(labels);
    let series = this.#series.get(key);
    if (!series) {
      series = { name, help, type: 'counter', labels: { ...this.#labels, ...labels }, value: 0 };
      this.#series.set(key, series);
    }
    return series;
  }

  gauge(name: string, help: string, read: () => number, labels: Labels = {}): void {
    this.#series.set(name + JSON.stringify(labels), {
      name,
      help,
      type: 'gauge',
      labels: { ...this.#labels, ...labels },
      get value() {
        return read();
      },
    });
  }

  *collect(): Generator<MetricSeries> {
    yield* this.#series.values();
    for (const child of this.#children) yield* child.collect();
  }

  dispose(): void {
    if (this.#parent) this.#parent.#children.delete(this);
  }
}
