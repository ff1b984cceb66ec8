import { steadyNow } from '../core/clock.ts';
import type { Table } from '../store/store.ts';

/** For this long after its last message an overflow is a health cause, and a further message belongs to it. */
const RECENT_MS = 86_400_000;
const SAVE_EVERY_MS = 60_000;

/** Messages for a sender that no store had room for. The times are on the wall clock. */
export interface OverflowRecord {
  count: number;
  first_at: number;
  last_at: number;
  steady_at: number;
}

/** Counts what did not fit for one sender, across restarts. */
export class Overflow {
  record: OverflowRecord | undefined;
  readonly #senderId: string;
  readonly #table: Table<OverflowRecord>;
  #saving: NodeJS.Timeout | undefined;
  #unsaved = false;

  constructor(senderId: string, table: Table<OverflowRecord>) {
    this.#senderId = senderId;
    this.#table = table;
    this.record = table.get(senderId);
  }

  get recent(): boolean {
    return this.record !== undefined && steadyNow() - this.record.steady_at < RECENT_MS;
  }

  add(): void {
    const now = Date.now();
    const { count = 0, first_at = now } = (this.recent && this.record) || {};
    this.record = { count: count + 1, first_at, last_at: now, steady_at: steadyNow() };
    this.#unsaved = true;
    if (!this.#saving) this.#saveNowAndLater();
  }

  async dismiss(): Promise<void> {
    if (!this.record) return;
    this.record = undefined;
    this.#unsaved = false;
    await this.#table.remove(this.#senderId);
  }

  /** Before the store closes. */
  save(): void {
    if (!this.#unsaved || !this.record) return;
    this.#unsaved = false;
    this.#table.put(this.#senderId, this.record, true).catch(() => {
      this.#unsaved = true;
    });
  }

  #saveNowAndLater(): void {
    this.#saving = this.#unsaved ? setTimeout(() => this.#saveNowAndLater(), SAVE_EVERY_MS).unref() : undefined;
    this.save();
  }
}
