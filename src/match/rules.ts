import type { Message } from '../core/message.ts';
import { type Condition, compileCondition, compileField, type FieldReader, readerFor } from './conditions.ts';
import { anchoredPrefix } from './regex.ts';
import { TopicTree } from './topic.ts';
import { asText, equalityKey, type Scalar } from './values.ts';

export interface Rule {
  readonly match: readonly Condition[];
}

type Chooser<Result> = (message: Message) => Result;

/** Up to this many rules, trying each in turn is quicker than an index. */
const FEW_RULES = 8;
const MAX_REMEMBERED_SUBJECTS = 4096;
const LONGEST_REMEMBERED_SUBJECT = 256;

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
    } else if (operator === 'prefix' || operator === 'regex') {
      const prefix = operator === 'regex' ? anchoredPrefix(value as string) : (value as string);
      this.#file(prefix.length, (field) => asText(field)?.slice(0, prefix.length), prefix, rule);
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

function isIndexable({ operator, value }: Condition): boolean {
  if (operator === 'regex') return anchoredPrefix(value as string) !== '';
  return operator === 'eq' || operator === 'in' || operator === 'prefix' || operator === 'topic';
}

function signature({ field, operator, value }: Condition): string {
  return `${operator} ${field} ${String(value)}`;
}

/** For each rule, the condition that the fewest other rules share, if it has one that can be indexed. */
function rarestConditions(rules: readonly Rule[]): (Condition | undefined)[] {
  const candidates = rules.map((rule) => rule.match.filter(isIndexable));
  const uses = new Map<string, number>();
  const usesOf = (condition: Condition): number => uses.get(signature(condition)) ?? 0;
  for (const condition of candidates.flat()) uses.set(signature(condition), usesOf(condition) + 1);
  return candidates.map((conditions) => conditions.sort((a, b) => usesOf(a) - usesOf(b))[0]);
}

/** Visits ascending lists of rules, which between them hold every rule that can match the message. */
function indexRules(rules: readonly Rule[]): (message: Message, visit: (rules: number[]) => void) => void {
  const fields = new Map<string, FieldIndex>();
  const unindexed: number[] = [];
  for (const [rule, condition] of rarestConditions(rules).entries()) {
    if (!condition || rules.length <= FEW_RULES) {
      unindexed.push(rule);
      continue;
    }
    const index = fields.get(condition.field) ?? new FieldIndex(condition.field);
    fields.set(condition.field, index);
    index.add(condition, rule);
  }
  return (message, visit) => {
    for (const index of fields.values()) index.forEachList(message, visit);
    visit(unindexed);
  };
}

function compileTests(rules: readonly Rule[]): (rule: number, message: Message) => boolean {
  const tests = rules.map((rule) => rule.match.map(compileCondition));
  return (rule, message) => {
    for (const test of tests[rule] ?? []) if (!test(message)) return false;
    return true;
  };
}

/** Sensors repeat their subjects, so costly rules that read nothing else are run once for each. */
function rememberedBySubject<Result>(rules: readonly Rule[], choose: Chooser<Result>): Chooser<Result> {
  const conditions = rules.flatMap((rule) => rule.match);
  const costly = rules.length > FEW_RULES || conditions.some(({ operator }) => operator === 'regex');
  if (!costly || conditions.some(({ field }) => field !== 'subject')) return choose;
  const results = new Map<string, Result>();
  return (message) => {
    const { subject } = message;
    let result = results.get(subject);
    if (result !== undefined) return result;
    result = choose(message);
    if (results.size >= MAX_REMEMBERED_SUBJECTS) results.clear();
    if (subject.length <= LONGEST_REMEMBERED_SUBJECT) results.set(subject, result);
    return result;
  };
}

/** The result gives the index of the first rule whose conditions all hold, or -1. */
export function compileRules(rules: readonly Rule[]): Chooser<number> {
  const holds = compileTests(rules);
  const candidates = indexRules(rules);

  function inTurn(message: Message): number {
    for (let rule = 0; rule < rules.length; rule++) if (holds(rule, message)) return rule;
    return -1;
  }

  function byIndex(message: Message): number {
    let first = rules.length;
    candidates(message, (list) => {
      for (const rule of list) {
        if (rule >= first) return;
        if (holds(rule, message)) first = rule;
      }
    });
    return first < rules.length ? first : -1;
  }

  return rememberedBySubject(rules, rules.length <= FEW_RULES ? inTurn : byIndex);
}

/** The result gives the index of every rule whose conditions all hold, ascending. */
export function compileAllRules(rules: readonly Rule[]): Chooser<readonly number[]> {
  const holds = compileTests(rules);
  const candidates = indexRules(rules);
  return rememberedBySubject(rules, (message) => {
    const found: number[] = [];
    candidates(message, (list) => {
      for (const rule of list) if (holds(rule, message)) found.push(rule);
    });
    // An `in` rule is filed under each of its values, so it can be found twice.
    return found.length > 1 ? [...new Set(found)].sort((a, b) => a - b) : found;
  });
}
