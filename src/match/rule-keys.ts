// Index keys for rules. A rule's key is a simple test that every message which matches the rule passes.
import type { Condition } from './conditions.ts';
import type { Interval } from './intervals.ts';
import { formatPath, isRecord } from './path.ts';
import { isMatcher } from './pattern-compiler.ts';
import { anchoredPrefix } from './regex.ts';
import { isScalar } from './values.ts';

export type RuleKey = { readonly field: string } & (
  | { readonly operator: 'in'; readonly value: readonly unknown[] }
  | { readonly operator: 'prefix' | 'topic'; readonly value: string }
  | { readonly operator: 'between'; readonly value: Interval }
);

/** Ranges overlap, so a range is a poor key. It is ranked like an exact value that this many rules share. */
const RANGE_HANDICAP = 16;

const MATCHER_OPERATORS = new Map<unknown, Condition['operator']>([
  ['greater-than', 'gt'],
  ['less-than', 'lt'],
  ['regex', 'regex'],
  ['any-of', 'in'],
]);

function patternKeys(field: string, pattern: unknown): RuleKey[] {
  if (isScalar(pattern)) return keysOf({ field, operator: 'eq', value: pattern });
  if (isMatcher(pattern)) {
    const operator = MATCHER_OPERATORS.get(pattern.__match__);
    return operator ? keysOf({ field, operator, value: pattern.value }) : [];
  }
  if (!isRecord(pattern) || !/^\$($|[.[])/.test(field)) return [];
  return Object.entries(pattern).flatMap(([name, inner]) => patternKeys(field + formatPath([name]).slice(1), inner));
}

function keysOf({ field, operator, value }: Condition): RuleKey[] {
  switch (operator) {
    case 'eq':
    case 'in': {
      const options = [value].flat();
      return options.every(isScalar) ? [{ field, operator: 'in', value: options }] : [];
    }
    case 'prefix':
    case 'topic':
      return [{ field, operator, value: value as string }];
    case 'regex': {
      const prefix = anchoredPrefix(value as string);
      return prefix ? [{ field, operator: 'prefix', value: prefix }] : [];
    }
    case 'gt':
    case 'gte':
      return [{ field, operator: 'between', value: { low: Number(value), high: Number.POSITIVE_INFINITY } }];
    case 'lt':
    case 'lte':
      return [{ field, operator: 'between', value: { low: Number.NEGATIVE_INFINITY, high: Number(value) } }];
    case 'pattern':
      return patternKeys(field, value);
    default:
      return [];
  }
}

/** The bounds that a rule puts on one field become one range. */
function keysOfRule(conditions: readonly Condition[]): RuleKey[] {
  const keys: RuleKey[] = [];
  const ranges = new Map<string, Interval>();
  for (const key of conditions.flatMap(keysOf)) {
    if (key.operator !== 'between') {
      keys.push(key);
      continue;
    }
    const { low, high } = ranges.get(key.field) ?? key.value;
    ranges.set(key.field, { low: Math.max(low, key.value.low), high: Math.min(high, key.value.high) });
  }
  for (const [field, value] of ranges) keys.push({ field, operator: 'between', value });
  return keys;
}

const signature = ({ field, operator, value }: RuleKey): string =>
  `${operator} ${field} ${operator === 'between' ? [value.low, value.high] : value}`;

/** For each rule, the key that the fewest other rules share, if it has any. */
export function rarestKeys(rules: readonly (readonly Condition[])[]): (RuleKey | undefined)[] {
  const candidates = rules.map(keysOfRule);
  const uses = new Map<string, number>();
  const usesOf = (key: RuleKey): number =>
    uses.get(signature(key)) ?? (key.operator === 'between' ? RANGE_HANDICAP : 0);
  for (const key of candidates.flat()) uses.set(signature(key), usesOf(key) + 1);
  return candidates.map((keys) => keys.sort((a, b) => usesOf(a) - usesOf(b))[0]);
}
