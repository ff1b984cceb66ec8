import type { Message } from '../core/message.ts';
import { PatternError } from './budget.ts';
import { parsePath, valueAt } from './path.ts';
import { compileRulePattern, matchesEverything, RULE_LIMITS } from './pattern.ts';
import { compileRegex } from './regex.ts';
import { matchesTopic, topicFilterProblem } from './topic.ts';
import {
  asNumber,
  asText,
  equalityKey,
  isNumeric,
  isScalar,
  type Numeric,
  payloadValue,
  type Scalar,
} from './values.ts';

/** An absent field is passed as undefined. */
type Test = (field: unknown) => boolean;

export type FieldGetter = (message: Message) => unknown;

export interface Condition {
  readonly field: string;
  readonly operator: Operator;
  readonly value?: unknown;
}

/** The reader gives undefined for an absent field. Throws a PatternError for a malformed path. */
export function compileField(field: string): FieldGetter {
  if (field === 'subject') return (message) => message.subject;
  if (field === '$') return payloadValue;
  if (/^\$[.[]/.test(field)) {
    const path = parsePath(field);
    if (!path) throw new PatternError('expected a payload path such as $.a.b, $.a[0] or $["a.b"]');
    return (message) => valueAt(message.json(), path);
  }
  const header = field.replace(/^header\./, '');
  return (message) => message.header(header);
}

const numberKey = (field: unknown): unknown => equalityKey(asNumber(field));
const itself = (field: unknown): unknown => field;

/** How `eq` reads a field: as text if the rule's value is text, and as a number if it is a number. */
export function readerFor(value: Scalar): (field: unknown) => unknown {
  if (typeof value === 'string') return asText;
  return isNumeric(value) ? numberKey : itself;
}

function oneOf(values: unknown[], expected: string): Test {
  if (!values.every(isScalar)) throw new PatternError(`expected ${expected}`);
  const groups = [...new Set(values.map(readerFor))].map((read) => ({
    read,
    keys: new Set(values.filter((value) => readerFor(value) === read).map(equalityKey)),
  }));
  return (field) => groups.some(({ read, keys }) => keys.has(read(field)));
}

function equals(value: unknown): Test {
  return oneOf([value], 'a string, a number, true, false or null (for a list, use the operator in)');
}

function onText(compile: (value: string) => (text: string) => boolean): (value: unknown) => Test {
  return (value) => {
    if (typeof value !== 'string') throw new PatternError('expected a string; put the value in quotes');
    const test = compile(value);
    return (field) => {
      const text = asText(field);
      return text !== undefined && test(text);
    };
  };
}

function onNumber(compare: (field: Numeric, value: Numeric) => boolean): (value: unknown) => Test {
  return (value) => {
    if (!isNumeric(value)) throw new PatternError('expected a number');
    return (field) => {
      const number = asNumber(field);
      return number !== undefined && compare(number, value);
    };
  };
}

/** Each compiles a condition's value, and throws a PatternError if the value does not suit it. */
export const OPERATORS = {
  eq: equals,
  ne(value: unknown): Test {
    const test = equals(value);
    return (field) => field !== undefined && !test(field);
  },
  in(value: unknown): Test {
    if (!Array.isArray(value)) throw new PatternError('expected a list, such as [a, b]');
    return oneOf(value, 'a list of strings, numbers, true, false or null');
  },
  prefix: onText((prefix) => (text) => text.startsWith(prefix)),
  contains: onText((part) => (text) => text.includes(part)),
  regex: onText((source) => compileRegex(source, RULE_LIMITS.regexSize)),
  topic: onText((filter) => {
    const problem = topicFilterProblem(filter);
    if (problem) throw new PatternError(`not an MQTT topic filter: ${problem}`);
    return (text) => matchesTopic(filter, text);
  }),
  gt: onNumber((field, value) => field > value),
  gte: onNumber((field, value) => field >= value),
  lt: onNumber((field, value) => field < value),
  lte: onNumber((field, value) => field <= value),
  exists(value: unknown): Test {
    const wanted = value ?? true;
    if (typeof wanted !== 'boolean') throw new PatternError('expected true or false');
    return (field) => (field !== undefined) === wanted;
  },
  pattern: compileRulePattern,
} satisfies Record<string, (value: unknown) => Test>;

export type Operator = keyof typeof OPERATORS;

export function compileCondition({ field, operator, value }: Condition): (message: Message) => boolean {
  if (field === '$' && operator === 'pattern' && matchesEverything(value)) return () => true;
  const read = compileField(field);
  const test = OPERATORS[operator](value);
  return (message) => test(read(message));
}
