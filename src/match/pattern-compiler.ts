import { type Budget, PatternError } from './budget.ts';
import { compileWithin } from './geojson.ts';
import { formatPath, isRecord, member, type Path } from './path.ts';
import { compileCost, compileRegex, regexSize } from './regex.ts';
import { equalityKey, isNumeric, isScalar } from './values.ts';

export interface PatternLimits {
  /** Values in the pattern, apart from the coordinates of a region. */
  readonly values: number;
  /** Summed over the pattern's regexes: see `compileCost`. */
  readonly regexSize: number;
}

/** An absent field is passed as undefined. */
type Test = (value: unknown) => boolean;
type Matcher = Readonly<Record<string, unknown>>;

const MAX_DEPTH = 32;
const MATCHER_KEY = '__match__';
const MATCHERS = 'greater-than, less-than, case-insensitive, not, any-of, regex, exists and geojson-within';
const CHARACTERS_PER_STEP = 8;

export function isMatcher(pattern: unknown): pattern is Matcher {
  return member(pattern, MATCHER_KEY) !== undefined;
}

function problem(path: Path, cause: string): PatternError {
  return new PatternError(path.length > 0 ? `at ${formatPath(path)}: ${cause}` : cause);
}

/** Upper case first, so that the forms of a letter that has several, such as ß and ss, come out alike. */
function foldCase(text: string): string {
  return text.toUpperCase().toLowerCase();
}

/** Turns a pattern into nested closures, each of which counts its work against the budget. */
export class PatternCompiler {
  readonly #limits: PatternLimits;
  readonly #budget: Budget;
  #values = 0;
  #regexSize = 0;

  constructor(limits: PatternLimits, budget: Budget) {
    this.#limits = limits;
    this.#budget = budget;
  }

  compile(pattern: unknown, path: Path): Test {
    if (path.length > MAX_DEPTH) throw new PatternError(`the pattern is nested more than ${MAX_DEPTH} deep`);
    if (++this.#values > this.#limits.values) {
      throw new PatternError(`the pattern has more than ${this.#limits.values} values`);
    }
    if (isScalar(pattern)) return this.#oneOf([pattern]);
    if (Array.isArray(pattern)) return this.#array(pattern, path);
    if (!isRecord(pattern)) throw problem(path, 'expected a JSON value');
    return isMatcher(pattern) ? this.#matcher(pattern, path) : this.#object(pattern, path);
  }

  #oneOf(scalars: unknown[]): Test {
    const budget = this.#budget;
    const keys = new Set(scalars.map(equalityKey));
    const [only] = keys;
    const single = keys.size === 1;
    return (value) => {
      budget.spend(1);
      return single ? equalityKey(value) === only : keys.has(equalityKey(value));
    };
  }

  #array(pattern: unknown[], path: Path): Test {
    const budget = this.#budget;
    const tests = pattern.map((element, index) => this.compile(element, [...path, index]));
    return (value) => {
      budget.spend(1);
      return Array.isArray(value) && tests.every((test) => value.some(test));
    };
  }

  #object(pattern: Matcher, path: Path): Test {
    const budget = this.#budget;
    const fields = Object.entries(pattern).map(([name, inner]) => ({
      name,
      test: this.compile(inner, [...path, name]),
    }));
    return (value) => {
      budget.spend(1);
      if (!isRecord(value)) return false;
      for (const { name, test } of fields) if (!test(member(value, name))) return false;
      return true;
    };
  }

  #matcher(matcher: Matcher, path: Path): Test {
    const name = matcher[MATCHER_KEY];
    const operand = name === 'geojson-within' ? 'geojson' : 'value';
    const test = this.#named(name, matcher[operand], path);
    const stray = Object.keys(matcher).find((key) => key !== MATCHER_KEY && key !== operand);
    if (stray !== undefined) throw problem(path, `${name} takes only "${operand}", not ${JSON.stringify(stray)}`);
    const budget = this.#budget;
    return (value) => {
      budget.spend(1);
      return test(value);
    };
  }

  #named(name: unknown, operand: unknown, path: Path): Test {
    const needs = (what: string): PatternError => problem(path, `${name} needs ${what} as its "value"`);
    switch (name) {
      case 'greater-than':
        if (!isNumeric(operand)) throw needs('a number');
        return (value) => isNumeric(value) && value > operand;
      case 'less-than':
        if (!isNumeric(operand)) throw needs('a number');
        return (value) => isNumeric(value) && value < operand;
      case 'case-insensitive':
        if (typeof operand !== 'string') throw needs('a string');
        return this.#caseInsensitive(operand);
      case 'exists':
        if (operand !== undefined && typeof operand !== 'boolean') throw needs('true or false');
        return (value) => (value !== undefined) === (operand ?? true);
      case 'not':
        if (operand === undefined) throw needs('a pattern');
        return this.#not(operand, path);
      case 'any-of':
        if (!Array.isArray(operand)) throw needs('a list of patterns');
        return this.#anyOf(operand, path);
      case 'regex':
        if (typeof operand !== 'string') throw needs('a string');
        return located(path, () => this.#regex(operand));
      case 'geojson-within':
        return located(path, () => compileWithin(operand, this.#budget));
      default:
        throw problem(
          path,
          `unknown matcher ${typeof name === 'string' ? `"${name}"` : 'name'}; there are ${MATCHERS}`,
        );
    }
  }

  #caseInsensitive(operand: string): Test {
    const folded = foldCase(operand);
    return (value) => {
      // Folding never shortens a string.
      if (typeof value !== 'string' || value.length > folded.length) return false;
      this.#budget.spend(CHARACTERS_PER_STEP + Math.ceil(value.length / CHARACTERS_PER_STEP));
      return foldCase(value) === folded;
    };
  }

  #not(operand: unknown, path: Path): Test {
    const test = this.compile(operand, [...path, 'value']);
    // As with a rule's `ne`, an absent field matches nothing but a question about its presence.
    if (member(operand, MATCHER_KEY) === 'exists') return (value) => !test(value);
    return (value) => value !== undefined && !test(value);
  }

  #anyOf(options: unknown[], path: Path): Test {
    // The scalars are one lookup however many there are, so they count as one value.
    const tests = options.flatMap((option, index) =>
      isScalar(option) ? [] : [this.compile(option, [...path, 'value', index])],
    );
    tests.unshift(this.#oneOf(options.filter(isScalar)));
    return (value) => tests.some((test) => test(value));
  }

  #regex(source: string): Test {
    const size = regexSize(source) + 1;
    const test = compileRegex(source, this.#limits.regexSize);
    this.#regexSize += compileCost(source);
    if (this.#regexSize > this.#limits.regexSize) {
      throw new PatternError(`the regexes together have over ${this.#limits.regexSize} parts`);
    }
    return (value) => {
      if (typeof value !== 'string') return false;
      this.#budget.spend((value.length + CHARACTERS_PER_STEP) * size);
      return test(value);
    };
  }
}

function located(path: Path, compile: () => Test): Test {
  try {
    return compile();
  } catch (error) {
    throw error instanceof PatternError ? problem(path, error.message) : error;
  }
}
