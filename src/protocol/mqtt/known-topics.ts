import { SUBJECT_SLOTS } from '../../core/subject-map.ts';
import { readText } from './field-reader.ts';

const MOST_WORDS = 14 * SUBJECT_SLOTS;
const LONGEST_FIELD_BYTES = 132;
const BUCKET_BITS = 14;
/** So that topics chosen to share a hash cannot make a look-up slow. */
const MOST_PROBES = 16;
/** A full table keeps what it has, since turning it over costs more than it saves, and starts afresh only rarely. */
const MISSES_BEFORE_RENEWAL = 100_000;

/**
 * The topics that PUBLISH packets have brought, each in a numbered slot. Comparing a topic's bytes is quicker than decoding
 * them, and copying them is quicker than encoding. Slot 0 stands for a topic that has none.
 *
 * A field is a topic as it is on the wire, after two bytes of length. It is kept as words of four bytes, of which the last
 * is the field's last four bytes and may overlap the one before.
 */
class KnownTopics {
  readonly #topics = [''];
  /** For each slot, its number and then its field. */
  readonly #words = new Int32Array(MOST_WORDS);
  #usedWords = 0;
  /** Where in the words a field starts: by its hash, and by its slot. */
  readonly #byHash = new Int32Array(1 << BUCKET_BITS);
  readonly #bySlot = new Int32Array(SUBJECT_SLOTS);
  #misses = 0;

  /** The field is `view[start, end)`. Throws a Refusal if a new topic is not UTF-8. */
  slotOf(view: DataView, start: number, end: number): number {
    const last = end - 4;
    if (last < start || end - start > LONGEST_FIELD_BYTES) return 0;
    let hash = 0;
    for (let at = start; at < last; at += 4)
      hash = Math.imul(hash ^ (hash >>> 15) ^ view.getInt32(at, true), 0x9e3779b1 | 0);
    const lastWord = view.getInt32(last, true);
    hash = Math.imul(hash ^ (hash >>> 15) ^ lastWord, 0x9e3779b1 | 0) >>> (32 - BUCKET_BITS);
    const words = this.#words;
    for (let probe = 0; probe < MOST_PROBES; probe++) {
      const bucket = (hash + probe) & ((1 << BUCKET_BITS) - 1);
      const first = this.#byHash[bucket] as number;
      if (first === 0) return this.#add(view, start, end, bucket);
      // The first word holds the length, so this never runs past a shorter field.
      let index = first;
      let at = start;
      for (; at < last && words[index] === view.getInt32(at, true); at += 4) index++;
      if (at >= last && words[index] === lastWord) return words[first - 1] as number;
    }
    return this.#missed();
  }

  topicIn(slot: number): string {
    return this.#topics[slot] as string;
  }

  /** The length of this topic's field, or 0 if the slot does not hold it. */
  fieldBytes(topic: string, slot: number): number {
    if (slot === 0 || slot >= this.#topics.length || this.#topics[slot] !== topic) return 0;
    // No known topic's length needs more than its second byte.
    return 2 + (((this.#words[this.#bySlot[slot] as number] as number) >> 8) & 0xff);
  }

  /** Fills `target[start, end)` with a slot's field. */
  copyField(slot: number, target: DataView, start: number, end: number): void {
    const words = this.#words;
    let index = this.#bySlot[slot] as number;
    for (let at = start; at < end - 4; at += 4) target.setInt32(at, words[index++] as number, true);
    target.setInt32(end - 4, words[index] as number, true);
  }

  #add(view: DataView, start: number, end: number, bucket: number): number {
    const slot = this.#topics.length;
    const words = this.#words;
    let index = this.#usedWords;
    if (slot === SUBJECT_SLOTS || index + 1 + LONGEST_FIELD_BYTES / 4 > MOST_WORDS) return this.#missed();
    this.#topics.push(readText(Buffer.from(view.buffer, view.byteOffset), start + 2, end));
    words[index++] = slot;
    this.#byHash[bucket] = this.#bySlot[slot] = index;
    for (let at = start; at < end - 4; at += 4) words[index++] = view.getInt32(at, true);
    words[index++] = view.getInt32(end - 4, true);
    this.#usedWords = index;
    return slot;
  }

  #missed(): number {
    if (++this.#misses < MISSES_BEFORE_RENEWAL) return 0;
    this.#misses = 0;
    this.#usedWords = 0;
    this.#byHash.fill(0);
    this.#topics.length = 1;
    return 0;
  }
}

export const knownTopics = new KnownTopics();
