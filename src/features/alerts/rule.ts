import { stringifyJson } from '../../core/json.ts';
import type { Message } from '../../core/message.ts';
import { type Condition, compileField, OPERATORS } from '../../match/conditions.ts';
import { formatPath, parsePath } from '../../match/path.ts';
import { assemble, readFields, type Value } from '../../match/readings.ts';
import { valueOfText } from '../../match/scalar-reader.ts';
import { asNumber, asText } from '../../match/values.ts';
import { isPayloadField } from '../../pipeline/address.ts';
import { KINDS } from './kinds.ts';
import type { AlertConfig } from './spec.ts';
import { payloadFieldsIn } from './template.ts';

/** `between` is within the limit and short of `clear_at`: it starts no alert and ends none. */
export type Verdict = 'bad' | 'between' | 'good';

/** Undefined: the message cannot tell. */
type Check = (message: Message) => boolean | undefined;

const ON_NUMBERS = ['gt', 'gte', 'lt', 'lte'];
const MAX_QUOTED_LENGTH = 200;

/** A sensor's ways of saying that it has no reading. */
export const hasFailed = (value: unknown): boolean => value === null || Number.isNaN(value);

/** One `nan` makes a payload no JSON, and must not hide its other fields. */
function asJson(message: Message): Message {
  if (message.json() !== undefined) return message;
  const fields = [...readFields(message.payload)].filter(([field]) => field !== '$');
  const readable = fields.map(([field, value]) => [field, hasFailed(value) ? null : value] as const);
  return fields.length === 0 ? message : message.with({ payload: Buffer.from(stringifyJson(assemble(readable))) });
}

function compileCheck({ field, operator, value }: Condition): Check {
  const read = compileField(field);
  const test = OPERATORS[operator](value);
  if (operator === 'exists') return (message) => test(read(message));
  const needsNumber = ON_NUMBERS.includes(operator) || [value].flat().every((one) => typeof one === 'number');
  const asksForNull = [value].flat().includes(null);
  return (message) => {
    const found = read(message);
    const failed = found === null ? !asksForNull : typeof found === 'string' && Number.isNaN(valueOfText(found));
    return found === undefined || failed || (needsNumber && asNumber(found) === undefined) ? undefined : test(found);
  };
}

/** One alert of the config, ready to judge readings. */
export class Rule {
  readonly config: AlertConfig;
  readonly kind: (typeof KINDS)[number];
  /** Whose value it reports. Undefined if it looks at whole messages. */
  readonly field: string | undefined;
  /** While this stays the same, so does the meaning of what is known of each subject. */
  readonly signature: string;
  /** Its silence is judged by how often each sensor reports. */
  readonly learns: boolean;
  readonly #sign: number;
  readonly #limit: number;
  readonly #clearAt: number;
  readonly #wanted: string;
  readonly #checks: Check[];
  readonly #quoted: [name: string, read: (message: Message) => unknown][] | undefined;

  constructor(config: AlertConfig) {
    const { above, below, clear_at, equals, match = [], message = '' } = config;
    this.config = config;
    this.kind = KINDS.find((kind) => config[kind] !== undefined) ?? 'gateway';
    const matched = match.flatMap(({ field }) => (isPayloadField(field) ? formatPath(parsePath(field) ?? []) : []));
    this.field = config.field ?? ((above ?? below ?? equals) === undefined ? matched[0] : '$');
    this.signature = `${this.kind} ${this.field ?? ''}`;
    this.learns = config.silent_for === 'auto';
    this.#sign = below === undefined ? 1 : -1;
    this.#limit = this.#sign * (above ?? below ?? 0);
    this.#clearAt = this.#sign * (clear_at ?? above ?? below ?? 0);
    this.#wanted = String(typeof equals === 'string' ? valueOfText(equals) : equals).toLowerCase();
    this.#checks = match.map(compileCheck);
    const quoted = payloadFieldsIn(message);
    this.#quoted = quoted.length > 0 ? quoted.map((name) => [name, compileField(name)]) : undefined;
  }

  /** For `above`, `below` and `equals`. Undefined if the value is no reading. */
  judgeValue(value: Value | undefined): Verdict | undefined {
    if (this.kind === 'equals') {
      if (value === undefined || hasFailed(value)) return undefined;
      return String(value).toLowerCase() === this.#wanted ? 'bad' : 'good';
    }
    if (typeof value !== 'number' && typeof value !== 'bigint') return undefined;
    const size = this.#sign * Number(value);
    if (size <= this.#clearAt) return 'good';
    return size > this.#limit ? 'bad' : size <= this.#limit ? 'between' : undefined;
  }

  /** For `match`. One condition that fails is enough for `good`; a missing field is not. */
  judgeMessage(message: Message): Verdict | undefined {
    const readable = asJson(message);
    let verdict: Verdict | undefined = 'bad';
    for (const check of this.#checks) {
      const holds = check(readable);
      if (holds === false) return 'good';
      if (holds === undefined) verdict = undefined;
    }
    return verdict;
  }

  /** The payload fields that its `message` names. */
  quote(message: Message): Record<string, string> | undefined {
    if (!this.#quoted) return undefined;
    const readable = asJson(message);
    const textOf = (value: unknown): string => (asText(value ?? '') ?? '').slice(0, MAX_QUOTED_LENGTH);
    return Object.fromEntries(this.#quoted.map(([name, read]) => [name, textOf(read(readable))]));
  }
}
