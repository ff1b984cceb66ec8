import type { Message } from '../core/message.ts';
import { valueAt } from '../match/path.ts';
import type { Equality } from '../match/pattern.ts';
import { TopicTree } from '../match/topic.ts';
import { equalityKey } from '../match/values.ts';
import type { ReaderSelection } from './selection.ts';

/** More would hardly narrow the candidates further. */
const MAX_INDEXED_FIELDS = 4;

interface Filtered {
  readonly selection: ReaderSelection;
}

const hasFilter = ({ selection }: Filtered): boolean => selection.topics.length > 0 || selection.pattern !== undefined;

/** One level for each field, with a branch for each wanted value. */
class ValueTree<T> {
  readonly branches = new Map<unknown, ValueTree<T>>();
  readonly members = new Set<T>();

  add([first, ...rest]: readonly Equality[], member: T): void {
    if (!first) {
      this.members.add(member);
      return;
    }
    const branch = this.branches.get(first.key) ?? new ValueTree<T>();
    this.branches.set(first.key, branch);
    branch.add(rest, member);
  }

  /** Returns whether nothing is left. */
  remove([first, ...rest]: readonly Equality[], member: T): boolean {
    if (!first) this.members.delete(member);
    else if (this.branches.get(first.key)?.remove(rest, member)) this.branches.delete(first.key);
    return this.members.size + this.branches.size === 0;
  }
}

interface FieldSet<T> {
  readonly paths: readonly (readonly string[])[];
  readonly values: ValueTree<T>;
}

function indexedFields({ selection }: Filtered): { name: string; equalities: Equality[] } {
  const equalities = (selection.pattern?.equalities ?? [])
    .toSorted((a, b) => (a.path.join() < b.path.join() ? -1 : 1))
    .slice(0, MAX_INDEXED_FIELDS);
  return { name: JSON.stringify(equalities.map(({ path }) => path)), equalities };
}

/** Patterns by the values that they pin. Those that pin the same fields cost one look-up between them. */
class PatternIndex<T extends Filtered> {
  readonly shapes = new Map<string, FieldSet<T>>();

  add(member: T): void {
    const { name, equalities } = indexedFields(member);
    const shape = this.shapes.get(name) ?? { paths: equalities.map(({ path }) => path), values: new ValueTree<T>() };
    this.shapes.set(name, shape);
    shape.values.add(equalities, member);
  }

  remove(member: T): void {
    const { name, equalities } = indexedFields(member);
    if (this.shapes.get(name)?.values.remove(equalities, member)) this.shapes.delete(name);
  }

  collect(message: Message, found: T[]): void {
    for (const shape of this.shapes.values()) {
      let values: ValueTree<T> | undefined = shape.values;
      for (const path of shape.paths) values = values?.branches.get(equalityKey(valueAt(message.json(), path)));
      if (values) for (const member of values.members) found.push(member);
    }
  }
}

/** Finds who may want a message in time that follows the number of those, not the number of filters. */
export class FilterIndex<T extends Filtered> {
  readonly #anyTopic = new PatternIndex<T>();
  readonly #byFilter = new Map<string, PatternIndex<T>>();
  readonly #tree = new TopicTree<PatternIndex<T>>();
  /** The answer for every message, while no member has a filter. */
  #everyone: readonly T[] | undefined;
  #filtered = 0;

  add(member: T): void {
    this.#everyone = undefined;
    if (hasFilter(member)) this.#filtered++;
    const { topics } = member.selection;
    if (topics.length === 0) this.#anyTopic.add(member);
    for (const filter of topics) {
      const index = this.#byFilter.get(filter) ?? new PatternIndex<T>();
      this.#byFilter.set(filter, index);
      this.#tree.add(filter, index);
      index.add(member);
    }
  }

  remove(member: T): void {
    this.#everyone = undefined;
    if (hasFilter(member)) this.#filtered--;
    const { topics } = member.selection;
    if (topics.length === 0) this.#anyTopic.remove(member);
    for (const filter of topics) {
      const index = this.#byFilter.get(filter);
      index?.remove(member);
      if (index?.shapes.size !== 0) continue;
      this.#byFilter.delete(filter);
      this.#tree.remove(filter, index);
    }
  }

  /** Those whose topics match and whose pattern may, once for each of their topic filters that does. */
  candidates(message: Message): readonly T[] {
    if (this.#everyone) return this.#everyone;
    const found: T[] = [];
    this.#anyTopic.collect(message, found);
    if (this.#byFilter.size > 0) this.#tree.forEachMatch(message.subject, (index) => index.collect(message, found));
    if (this.#filtered === 0) this.#everyone = found;
    return found;
  }
}
