import { SerialQueue } from '../../core/serial-queue.ts';
import { ignore } from '../../core/waiting.ts';
import type { Store, Table } from '../../store/store.ts';
import type { UpdateHeader } from './orders.ts';
import type { Outcome } from './shapes.ts';
import type { OrderKind } from './topics.ts';

const ROW = 'orders';
const LONGEST_CAUSE = 300;

export interface Entries extends Partial<Record<OrderKind, Outcome>> {
  /** The hash of the config that pushes left running. Any other is a local edit. */
  expected?: string;
  bundle?: UpdateHeader;
  /** The installer's id for that bundle, once it has it. */
  installation?: string | undefined;
}

export const shortened = (text: string): string =>
  text.length > LONGEST_CAUSE ? `${text.slice(0, LONGEST_CAUSE)}…` : text;

/** The last order of each kind, and what became of it. */
export class Ledger {
  entries: Entries;
  readonly #store: Store;
  readonly #table: Table<Entries>;
  readonly #writes = new SerialQueue();
  readonly #onChange: () => void;

  constructor(store: Store, onChange: () => void) {
    this.#store = store;
    this.#table = store.table('fleet');
    this.#onChange = onChange;
    this.entries = this.#table.get(ROW) ?? {};
  }

  /** An order is acted on only once this has succeeded, or a restart would let it be replayed. */
  begin(changes: Entries): Promise<void> {
    return this.#writes.run(async () => {
      const flushed = this.#table.put(ROW, { ...this.entries, ...changes });
      this.#store.hurry();
      await flushed;
      this.entries = { ...this.entries, ...changes };
    });
  }

  /** For progress, which a restart need not remember. */
  show(changes: Entries): void {
    this.entries = { ...this.entries, ...changes };
    this.#onChange();
  }

  /** What cannot be written is worked out again at the next start. */
  async record(changes: Entries): Promise<void> {
    await this.begin(changes).catch(ignore);
    this.show(changes);
  }
}
