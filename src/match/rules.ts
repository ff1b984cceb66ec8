import type { Message } from '../core/message.ts';
import { type Condition, compileCondition, compileField, type FieldGetter, readerFor } from './conditions.ts';
import { type Interval, Intervals } from './intervals.ts';
import { type RuleKey, rarestKeys } from './rule-keys.ts';
import { TopicTree } from './topic.ts';
import { asNumber, asText, equalityKey, type Scalar } from './values.ts';

export interface MatchRule {
  readonly match: readonly Condition[];
}

type Chooser<Result> = (message: Message) => Result;

/** Up to this many rules, trying each in turn is quicker than an index. */
const FEW_RULES = 8;
const MAX_REMEMBERED_SUBJECTS = 4096;
const LONGEST_REMEMBERED_SUBJECT = 256;

/** An index of rules by their keys on one field. */
class FieldIndex {
  readonly #read: FieldGetter;
  /** One hash table for each way to read the field: as text, as a number, or as its first N characters. */
  readonly #lookups = new Map<unknown, { keyOf: (field: unknown) => unknown; rules: Map<unknown, number[]> }>();
  readonly #filters = new Map<string, number[]>();
  readonly #topics = new TopicTree<number[]>();
  readonly #ranges: [Interval, number][] = [];
  /** Built at the first look-up, when every rule has been added. */
  #intervals: Intervals<number> | undefined;

  constructor(field: string) {
    this.#read = compileField(field);
  }

  add({ operator, value }: RuleKey, rule: number): void {
    if (operator === 'between') {
      this.#ranges.push([value, rule]);
    } else if (operator === 'in') {
      for (const option of value as Scalar[])
        this.#file(readerFor(option), readerFor(option), equalityKey(option), rule);
    } else if (operator === 'topic') {
      this.#topics.add(value, append(this.#filters, value, rule));
    } else {
      this.#file(value.length, (field) => asText(field)?.slice(0, value.length), value, rule);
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
    const number = this.#ranges.length > 0 ? asNumber(field) : undefined;
    if (number === undefined) return;
    this.#intervals ??= new Intervals(this.#ranges);
    this.#intervals.forEachList(Number(number), visit);
  }
}

function append<Key>(lists: Map<Key, number[]>, key: Key, rule: number): number[] {
  const list = lists.get(key) ?? [];
  lists.set(key, list);
  list.push(rule);
  return list;
}

/** The result visits lists of candidate rules, each in ascending order. A rule that is in none cannot match. */
function indexRules(rules: readonly MatchRule[]): (message: Message, visit: (rules: number[]) => void) => void {
  const fields = new Map<string, FieldIndex>();
  const unindexed: number[] = [];
  for (const [rule, key] of rarestKeys(rules.map(({ match }) => match)).entries()) {
    if (!key || rules.length <= FEW_RULES) {
      unindexed.push(rule);
      continue;
    }
    const index = fields.get(key.field) ?? new FieldIndex(key.field);
    fields.set(key.field, index);
    index.add(key, rule);
  }
  return (message, visit) => {
    for (const index of fields.values()) index.forEachList(message, visit);
    visit(unindexed);
  };
}

function compileTests(rules: readonly MatchRule[]): (rule: number, message: Message) => boolean {
  const tests = rules.map((rule) => rule.match.map(compileCondition));
  return (rule, message) => {
    for (const test of tests[rule] ?? []) if (!test(message)) return false;
    return true;
  };
}

/** Sensors repeat their subjects, so costly rules that read nothing else are run once for each. */
function rememberedBySubject<Result>(rules: readonly MatchRule[], choose: Chooser<Result>): Chooser<Result> {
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
export function compileRules(rules: readonly MatchRule[]): Chooser<number> {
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
export function compileAllRules(rules: readonly MatchRule[]): Chooser<readonly number[]> {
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
