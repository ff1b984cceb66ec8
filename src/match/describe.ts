// Conditions in words, for `explain`.
import { stringifyJson } from '../core/json.ts';
import type { Message } from '../core/message.ts';
import { type Condition, compileField } from './conditions.ts';

const MAX_QUOTED = 80;

/** A value as JSON, cut short if it is long. */
export function quote(value: unknown): string {
  const text = stringifyJson(value) ?? '';
  return text.length > MAX_QUOTED ? `${text.slice(0, MAX_QUOTED)}…` : text;
}

export function describeCondition({ field, operator, value }: Condition): string {
  return `${field} ${operator}${value === undefined ? '' : ` ${quote(value)}`}`;
}

/** Why a message has nothing in this field. */
export function whyAbsent(field: string, message: Message): string {
  return field.startsWith('$') && message.json() === undefined ? 'the payload is not JSON' : 'it is absent';
}

export function whyUnmet(condition: Condition, message: Message): string {
  const actual = compileField(condition.field)(message);
  const found = actual === undefined ? whyAbsent(condition.field, message) : `it is ${quote(actual)}`;
  return `needs ${describeCondition(condition)}, but ${found}`;
}
