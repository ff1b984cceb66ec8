import { describeError } from '../core/errors.ts';
import { parseJson } from '../core/json.ts';
import type { Message } from '../core/message.ts';
import { BUDGET_SPENT, Budget, PatternError } from './budget.ts';
import { isRecord } from './path.ts';
import { isMatcher, PatternCompiler, type PatternLimits } from './pattern-compiler.ts';
import { equalityKey, isScalar, payloadValue } from './values.ts';

export { PatternError };

const MAX_PATTERN_BYTES = 16 * 1024;
/** For one reader's pattern on one message. */
const MAX_STEPS = 200_000;
const READER_LIMITS: PatternLimits = { values: 512, regexSize: 512 };
export const RULE_LIMITS: PatternLimits = { values: 10_000, regexSize: 20_000 };

/** Every message that the pattern matches has `equalityKey(valueAt(message.json(), path)) === key`. */
export interface Equality {
  readonly path: readonly string[];
  readonly key: unknown;
}

export interface Pattern {
  /** Undefined if it gave up, because this message needs more steps than one match may take. */
  matches(message: Message): boolean | undefined;
  /** For indexing. Empty if the pattern pins no field to one value. */
  readonly equalities: readonly Equality[];
  /** The steps that all matches so far have taken, so that a stream can share its time fairly among readers. */
  readonly stepsTaken: number;
}

function equalitiesOf(pattern: unknown, path: string[]): Equality[] {
  if (path.length > 0 && isScalar(pattern)) return [{ path, key: equalityKey(pattern) }];
  if (!isRecord(pattern) || isMatcher(pattern)) return [];
  return Object.entries(pattern).flatMap(([name, inner]) => equalitiesOf(inner, [...path, name]));
}

/** As a whole pattern, `{}` also matches payloads that are not objects. */
export function matchesEverything(json: unknown): boolean {
  return isRecord(json) && Object.keys(json).length === 0;
}

/** A rule's pattern has no work limit, since a large message must be routed like a small one. */
export function compileRulePattern(json: unknown): (value: unknown) => boolean {
  return new PatternCompiler(RULE_LIMITS, new Budget()).compile(json, []);
}

/** Compiles a reader's pattern. Throws a PatternError that names the place and the cause. */
export function compilePattern(json: unknown): Pattern {
  if (matchesEverything(json)) return { matches: () => true, equalities: [], stepsTaken: 0 };
  const budget = new Budget();
  const test = new PatternCompiler(READER_LIMITS, budget).compile(json, []);
  // An object pattern cannot match text, so there is no need to decode a payload that is not JSON.
  const needsText = typeof json === 'string' || isMatcher(json);
  const pattern = {
    equalities: equalitiesOf(json, []),
    stepsTaken: 0,
    matches(message: Message): boolean | undefined {
      budget.left = MAX_STEPS;
      try {
        return test(needsText ? payloadValue(message) : message.json());
      } catch (error) {
        if (error === BUDGET_SPENT) return undefined;
        throw error;
      } finally {
        pattern.stepsTaken += MAX_STEPS - Math.max(0, budget.left);
      }
    },
  };
  return pattern;
}

/** Compiles the text of a reader's `?q=`. */
export function parsePattern(text: string): Pattern {
  if (Buffer.byteLength(text) > MAX_PATTERN_BYTES) {
    throw new PatternError(`the pattern is larger than ${MAX_PATTERN_BYTES} bytes`);
  }
  let json: unknown;
  try {
    json = parseJson(text);
  } catch (error) {
    throw new PatternError(`the pattern is not JSON: ${describeError(error)}`);
  }
  return compilePattern(json);
}
