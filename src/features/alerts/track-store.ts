import type { Table } from '../../store/table.ts';
import type { Track, TrackRow } from './track.ts';

const RETRY_MS = 30_000;

export type TrackTable = Pick<Table<TrackRow>, 'values' | 'put' | 'remove'>;

/** Keeps tracks through a restart. A row is written when something happens, never for a reading as such. */
export class TrackStore {
  /** A new promise at each save, which resolves once that is flushed or has failed. */
  lastSave: Promise<void> | undefined;
  readonly #table: TrackTable;
  /** By key, so that a track which has replaced another is the one written. */
  readonly #refused = new Map<string, Track>();
  #retry: NodeJS.Timeout | undefined;

  constructor(table: TrackTable) {
    this.#table = table;
  }

  rows(): TrackRow[] {
    return [...this.#table.values()];
  }

  /** It shares its commit with whatever else is written in this tick, such as the message that tells of it. */
  save(track: Track): void {
    const { key } = track;
    this.#refused.delete(key);
    const written = track.idle ? this.#table.remove(key) : this.#table.put(key, track.row, true);
    this.lastSave = written.catch(() => {
      this.#refused.set(key, track);
      this.#retry ??= setTimeout(() => this.saveRefused(), RETRY_MS).unref();
    });
  }

  remove({ alert, subject }: TrackRow): void {
    void this.#table.remove(`${alert}/${subject}`);
  }

  saveRefused(): void {
    clearTimeout(this.#retry);
    this.#retry = undefined;
    for (const track of [...this.#refused.values()]) this.save(track);
  }
}
