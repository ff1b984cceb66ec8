import type { Batch, HistoryFile } from './file.ts';
import { allOf, BLOCK, idOf, NAME, STATE, seriesKey } from './keys.ts';
import { latestTable } from './latest.ts';
import { Pending } from './pending.ts';
import { Series, type SeriesName, type SeriesRecord, type Tables } from './series.ts';
import { inSlices } from './slices.ts';

export const MAX_SERIES = 50_000;
/** So that one device whose keys keep changing cannot take them all. */
export const MAX_FIELDS_OF_SUBJECT = 1024;
export const MAX_SUBJECT_LENGTH = 1024;
/** For subjects and fields together. */
const MAX_NAME_BYTES = 16 << 20;

/** A file can hold a few more series than the limit, if a removal could not be stored. */
const SLOTS = 2 * MAX_SERIES;

const nameBytes = ({ subject, field }: SeriesName): number => subject.length + field.length;

/** Every series, in memory. */
export class Catalog implements Tables {
  readonly byId = new Map<number, Series>();
  readonly bySubject = new Map<string, Series[]>();
  readonly latest = latestTable(SLOTS);
  readonly pending = new Pending(SLOTS);
  /** Never used twice, since a journal may still name a series that is gone. */
  nextId: number;
  /** Rises when a series is removed. */
  removals = 0;
  readonly #unsaved = new Set<Series>();
  readonly #freeSlots: number[] = [];
  #nameBytes = 0;

  constructor(nextId: number) {
    this.nextId = nextId;
  }

  get hasUnsaved(): boolean {
    return this.#unsaved.size > 0;
  }

  get full(): boolean {
    return this.byId.size >= MAX_SERIES || this.#nameBytes >= MAX_NAME_BYTES;
  }

  async load(file: HistoryFile): Promise<void> {
    const ids = new Set([...file.keys(allOf(NAME)), ...file.keys(allOf(STATE))].map(idOf));
    await inSlices(ids, (id) => {
      const record = file.getJson<SeriesRecord>(seriesKey(STATE, id));
      const storedName = file.getJson<SeriesName>(seriesKey(NAME, id));
      const name = record ?? storedName;
      if (!name || this.find(name.subject, name.field)) return;
      const series = this.#add(id, name);
      if (record) series.restore(record);
      if (!storedName) this.#unsaved.add(series);
    });
    const { start, end } = allOf(BLOCK);
    for (const key of file.keys({ start: end, end: start, reverse: true, limit: 1 })) ids.add(idOf(key));
    for (const id of ids) this.nextId = Math.max(this.nextId, id + 1);
  }

  find(subject: string, field: string): Series | undefined {
    return this.bySubject.get(subject)?.find((series) => series.field === field);
  }

  /** Undefined if it would be new, and there is no room for it. */
  findOrAdd(subject: string, field: string): Series | undefined {
    const known = this.find(subject, field);
    if (known || this.refusal(subject)) return known;
    const series = this.#add(this.nextId++, { subject, field });
    this.#unsaved.add(series);
    return series;
  }

  /** Why this subject can have no new series, if it cannot. */
  refusal(subject: string): string | undefined {
    if (this.byId.size >= MAX_SERIES) return `there are ${MAX_SERIES} series, which is the limit`;
    if (this.#nameBytes >= MAX_NAME_BYTES)
      return `the names of all series take ${MAX_NAME_BYTES} bytes, which is the limit`;
    if (subject.length > MAX_SUBJECT_LENGTH) return `a subject is longer than ${MAX_SUBJECT_LENGTH} characters`;
    const fields = this.bySubject.get(subject)?.length ?? 0;
    return fields < MAX_FIELDS_OF_SUBJECT ? undefined : `${subject} has ${fields} fields, which is the limit`;
  }

  /** Takes it out of memory at once, so that a new reading starts a new series. */
  forget(series: Series): void {
    const others = this.bySubject.get(series.subject)?.filter((other) => other !== series) ?? [];
    if (others.length > 0) this.bySubject.set(series.subject, others);
    else this.bySubject.delete(series.subject);
    this.byId.delete(series.id);
    this.#unsaved.delete(series);
    this.#nameBytes -= nameBytes(series);
    this.removals++;
    series.remove();
    this.#freeSlots.push(series.slot);
  }

  /** Saves some of the new names. */
  saveNames(batch: Batch, most: number): void {
    let count = 0;
    for (const series of this.#unsaved) {
      if (count++ === most) return;
      batch.putJson(seriesKey(NAME, series.id), { subject: series.subject, field: series.field });
      batch.onCommit.push(() => this.#unsaved.delete(series));
    }
  }

  #add(id: number, name: SeriesName): Series {
    const series = new Series(id, name, this, this.#freeSlots.pop() ?? this.byId.size);
    const siblings = this.bySubject.get(series.subject);
    if (siblings) siblings.push(series);
    else this.bySubject.set(series.subject, [series]);
    this.byId.set(series.id, series);
    this.#nameBytes += nameBytes(series);
    return series;
  }
}
