import { firstPassing } from '../../core/search.ts';
import { matchesTopic } from '../../match/topic.ts';

const MOST_UNSORTED = 1000;

/** Entries by topic, and by filter: a filter looks only at the topics that share its literal start. */
export class TopicIndex<Entry extends { readonly topic: string }> {
  readonly #byTopic = new Map<string, Entry>();
  /** Both lists may still hold deleted entries. */
  #sorted: Entry[] = [];
  #unsorted: Entry[] = [];
  #deleted = 0;

  get size(): number {
    return this.#byTopic.size;
  }

  get(topic: string): Entry | undefined {
    return this.#byTopic.get(topic);
  }

  values(): Iterable<Entry> {
    return this.#byTopic.values();
  }

  /** Its topic must be new. */
  add(entry: Entry): void {
    this.#byTopic.set(entry.topic, entry);
    this.#unsorted.push(entry);
  }

  delete(topic: string): void {
    if (this.#byTopic.delete(topic) && ++this.#deleted > MOST_UNSORTED + this.size / 4) this.#sort();
  }

  /** It may be read slowly, while entries come and go. Those added after its first step are left out. */
  *matching(filter: string): Generator<Entry> {
    const wildcard = filter.search(/[+#]/);
    if (wildcard < 0) {
      const entry = this.get(filter);
      if (entry) yield entry;
      return;
    }
    if (this.#unsorted.length > MOST_UNSORTED) this.#sort();
    const [sorted, unsorted, unsortedCount] = [this.#sorted, this.#unsorted, this.#unsorted.length];
    const prefix = filter.slice(0, Math.max(0, wildcard - 1));
    const matches = (entry: Entry): boolean => matchesTopic(filter, entry.topic) && this.#holds(entry);
    let at = firstPassing(sorted.length, (index) => (sorted[index] as Entry).topic >= prefix);
    for (let entry = sorted[at]; entry?.topic.startsWith(prefix); entry = sorted[++at]) if (matches(entry)) yield entry;
    for (at = 0; at < unsortedCount; at++) if (matches(unsorted[at] as Entry)) yield unsorted[at] as Entry;
  }

  #holds(entry: Entry): boolean {
    return this.get(entry.topic) === entry;
  }

  #sort(): void {
    const entries = this.#sorted.concat(this.#unsorted).filter((entry) => this.#holds(entry));
    this.#sorted = entries.sort((a, b) => (a.topic < b.topic ? -1 : 1));
    this.#unsorted = [];
    this.#deleted = 0;
  }
}
