import { BoundedState } from '../../bounded-state.ts';
import type { Metric } from './payload.ts';
import { type Typing, typingOf } from './values.ts';

const METRIC_BYTES = 160;

export interface Born extends Typing {
  readonly name: string;
}

/** What a node or a device said of its metrics when it came online. */
export class Birth {
  readonly bytes: number;
  readonly #byAlias = new Map<string, Born>();
  readonly #byName = new Map<string, Born>();

  constructor(metrics: readonly Metric[]) {
    for (const metric of metrics) {
      const { name, alias } = metric;
      if (!name) continue;
      const born = { name, ...typingOf(metric) };
      this.#byName.set(name, born);
      if (alias !== undefined) this.#byAlias.set(alias, born);
    }
    this.bytes = sizeOf(metrics);
  }

  find({ name, alias = '' }: Metric): Born | undefined {
    return name ? this.#byName.get(name) : this.#byAlias.get(alias);
  }
}

function sizeOf(metrics: readonly Metric[] = []): number {
  return metrics.reduce(
    (sum, { name = '', template }) => sum + METRIC_BYTES + name.length + sizeOf(template?.metrics),
    0,
  );
}

interface EdgeNode {
  /** The number that pairs a node's birth with its will. */
  readonly bdSeq: unknown;
  /** By device. The node's own is under ''. */
  readonly births: Map<string, Birth>;
  readonly bytes: number;
}

/** The nodes and devices that are online, by `GROUP/NODE` and device. */
export class Births {
  readonly #nodes = new BoundedState<EdgeNode>();

  of(node: string, device: string): Birth | undefined {
    return this.#nodes.get(node)?.births.get(device);
  }

  bdSeqOf(node: string): unknown {
    return this.#nodes.get(node)?.bdSeq;
  }

  devicesOf(node: string): string[] {
    return [...(this.#nodes.get(node)?.births.keys() ?? [])].filter(Boolean);
  }

  /** Its devices have to be born again too. */
  startNode(node: string, bdSeq: unknown): void {
    this.#nodes.set(node, { bdSeq, births: new Map(), bytes: 0 });
  }

  endNode(node: string): void {
    this.#nodes.delete(node);
  }

  /** With no birth, the device has died. */
  set(node: string, device: string, birth: Birth | undefined): void {
    const { bdSeq, births = new Map<string, Birth>(), bytes = 0 } = this.#nodes.get(node) ?? {};
    const cost = (one: Birth | undefined): number => (one ? one.bytes + 2 * METRIC_BYTES + device.length : 0);
    const grown = cost(birth) - cost(births.get(device));
    if (birth) births.set(device, birth);
    else births.delete(device);
    this.#nodes.set(node, { bdSeq, births, bytes: bytes + grown });
  }
}
