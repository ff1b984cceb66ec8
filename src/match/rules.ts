import type { Message } from '../core/message.ts';
import { type Condition, compileCondition, compileField, type FieldReader, readerFor } from './conditions.ts';
import { TopicTree } from './topic.ts';
import { asText, equalityKey, type Scalar } from './values.ts';

export interface Rule {
  readonly match: readonly Condition[];
}

/** Up to this many rules, trying each in turn is quicker than an index. */
const FEW_RULES = 8;

/** Files rules under one of their conditions on one field, and finds the lists of those whose condition holds. */
class FieldIndex {
  readonly #read: FieldReader;
  /** By how the field is read for the comparison, then by the result. A prefix is the text cut to its length. */
  readonly #lookups = new Map<unknown, { keyOf: (field: unknown) => unknown; rules: Map<unknown, number[]> }>();
  readonly #filters = new Map<string, number[]>();
  readonly #topics = new TopicTree<number[]>();

  constructor(field: string) {
    this.#read = compileField(field);
  }

  add({ operator, value }: Condition, rule: number): void {
    if (operator === 'topic') {
      this.#topics.add(value as string, append(this.#filters, value as string, rule));
    } else if (operator === 'prefix') {
      const { length } = value as string;
      this.#file(length, (field) => asText(field)?.slice(0, length), value, rule);
    } else {
      for (const option of [value].flat() as Scalar[]) {
        this.#file(readerFor(option), readerFor(option), equalityKey(option), rule);
      }
    }
  }

  #file(kind: unknown, keyOf: (field: unknown) => unknown, key: unknown, rule: number): void {
    const lookup = this.#lookups.get(kind) ?? { keyOf, rules: new Map() };
    this.#lookups.set(kind, lookup);
    append(lookup.rules, key, rule);
  }

  forEachList(message: Message, visit: (rules: number[]) => void): void {
    const field = this.#read(message);
    if (field === undefined) return;
    for (const { keyOf, rules } of this.#lookups.values()) {
      const list = rules.get(keyOf(field));
      if (list) visit(list);
    }
    const topic = this.#topics.empty ? undefined : asText(field);
    if (topic !== undefined) this.#topics.forEachMatch(topic, visit);
  }
}

function append<Key>(lists: Map<Key, number[]>, key: Key, rule: number): number[] {
  const list = lists.get(key) ?? [];
  lists.set(key, list);
  list.push(rule);
  return list;
}

const INDEXED = new Set(['eq', 'in', 'prefix', 'topic']);

function signature({ field, operator, value }: Condition): string {
  return `${operator} ${field} ${String(value)}`;
}

/** For each rule, the condition that the fewest other rules share, if it has one that can be indexed. */
function rarestConditions(rules: readonly Rule[]): (Condition | undefined)[] {
  const candidates = rules.map((rule) => rule.match.filter(({ operator }) => INDEXED.has(operator)));
  const uses = new Map<string, number>();
  const usesOf = (condition: Condition): number => uses.get(signature(condition)) ?? 0;
  for (const condition of candidates.flat()) uses.set(signature(condition), usesOf(condition) + 1);
  return candidates.map((conditions) => conditions.sort((a, b) => usesOf(a) - usesOf(b))[0]);
}

/** The result gives the index of the first rule whose conditions all hold, or -1. */
export function compileRules(rules: readonly Rule[]): (message: Message) => number {
  const tests = rules.map((rule) => rule.match.map(compileCondition));

  function holds(rule: number, message: Message): boolean {
    for (const test of tests[rule] ?? []) if (!test(message)) return false;
    return true;
  }

  if (rules.length <= FEW_RULES) {
    return (message) => {
      for (let rule = 0; rule < tests.length; rule++) if (holds(rule, message)) return rule;
      return -1;
    };
  }

  const fields = new Map<string, FieldIndex>();
  const unindexed: number[] = [];
  for (const [rule, condition] of rarestConditions(rules).entries()) {
    if (!condition) {
      unindexed.push(rule);
      continue;
    }
    const index = fields.get(condition.field) ?? new FieldIndex(condition.field);
    fields.set(condition.field, index);
    index.add(condition, rule);
  }

  return (message) => {
    let first = rules.length;
    const tryList = (list: number[]): void => {
      for (const rule of list) {
        if (rule >= first) return;
        if (holds(rule, message)) first = rule;
      }
    };
    for (const index of fields.values()) index.forEachList(message, tryList);
    tryList(unindexed);
    return first < rules.length ? first : -1;
  };
}
