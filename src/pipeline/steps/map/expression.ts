import { compile, type Expression, type JsonataNode, nodesOf } from './jsonata-internals.ts';
import {
  checkResult,
  interruptible,
  MAX_DEPTH,
  MAX_LIST_LENGTH,
  MAX_VALUE_SIZE,
  metered,
  OverrunError,
  tooLarge,
} from './limits.ts';

const TIME_LIMIT_MS = 500;
/** For a while after an overrun, so that a run of such messages cannot hold the gateway up. */
const STRICT_LIMIT_MS = 20;
const STRICT_FOR_MS = 10_000;
const MAX_CAUSE_LENGTH = 300;

const BOUND = ['', '$', 'subject', 'ts'];
/** The functions that take time in proportion to their arguments, or that call back into the expression. */
const LINEAR = new Set(
  `sum count max min average string substring substringBefore substringAfter lowercase uppercase length trim contains
  split join number floor ceil round abs sqrt power random boolean not map filter single reduce sift keys lookup append
  exists spread merge reverse each error assert type formatBase base64encode base64decode millis`.split(/\s+/),
);
/** These too, unless they are given a picture. */
const LINEAR_UP_TO: Readonly<Record<string, number>> = { now: 0, fromMillis: 1 };

const isBuiltIn = (name: string): boolean => /^\w+$/.test(name) && compile(`$${name}`).evaluate(null) !== undefined;

const variablesIn = (nodes: readonly JsonataNode[]): JsonataNode[] => nodes.filter(({ type }) => type === 'variable');

function needsWatchdog(nodes: readonly JsonataNode[]): boolean {
  const plainCalls = nodes.flatMap(({ type, procedure, arguments: given = [] }) =>
    type === 'function' && given.length <= (LINEAR_UP_TO[procedure?.value] ?? -1) ? [procedure] : [],
  );
  const mayRunLong = (node: JsonataNode): boolean =>
    !LINEAR.has(node.value) && !plainCalls.includes(node) && isBuiltIn(node.value);
  return nodes.some(({ type }) => String(type) === 'regex') || variablesIn(nodes).some(mayRunLong);
}

/** JSONata takes an unknown variable for "no value", so a misspelt one would drop every message. */
function unknownVariable(nodes: readonly JsonataNode[]): string | undefined {
  const known = new Set<unknown>(BOUND);
  for (const node of nodes) {
    const { type, lhs, focus, index, value } = node as JsonataNode & { focus?: string; index?: string };
    if (String(type) === 'bind') known.add((lhs as JsonataNode).value);
    if (String(type) === 'index') known.add(value);
    if (type === 'lambda') for (const parameter of node.arguments ?? []) known.add(parameter.value);
    known.add(focus).add(index);
  }
  return variablesIn(nodes).find(({ value }) => !known.has(value) && !isBuiltIn(value))?.value;
}

/** The library throws plain objects. */
function describe(thrown: unknown): string {
  const { message = 'it failed', position } = thrown as { message?: string; position?: number };
  return `${message.slice(0, MAX_CAUSE_LENGTH)}${position === undefined ? '' : `, at character ${position}`}`;
}

export function expressionProblem(source: string): string | undefined {
  try {
    const unknown = unknownVariable(nodesOf(compile(source)));
    if (unknown === undefined) return undefined;
    return `$${unknown} is no function or variable; a payload field is written $.${unknown}`;
  } catch (error) {
    return `not a JSONata expression: ${describe(error)}`;
  }
}

/** Its own would allocate any amount at once. */
function boundJoin(expression: Expression): void {
  const join = (texts: string[] | undefined, separator: string | undefined): string | undefined => {
    if ((texts?.length ?? 0) * (separator?.length ?? 0) > MAX_VALUE_SIZE) throw tooLarge();
    return texts?.join(separator ?? '');
  };
  expression.registerFunction('join', join, '<a<s>s?:s>');
}

export type Evaluate = (input: unknown, variables: Record<string, unknown>) => unknown;

/** The expression may change its input. */
export function compileExpression(source: string): Evaluate {
  const expression = compile(source, { stack: MAX_DEPTH, sequence: MAX_LIST_LENGTH });
  const limited = needsWatchdog(nodesOf(expression)) ? interruptible : metered;
  let strictUntil = 0;
  boundJoin(expression);
  return (input, variables) => {
    if (strictUntil > 0 && performance.now() > strictUntil) strictUntil = 0;
    try {
      const result = limited(
        () => expression.evaluate(input, variables),
        strictUntil ? STRICT_LIMIT_MS : TIME_LIMIT_MS,
      );
      checkResult(result);
      return result;
    } catch (error) {
      if (!(error instanceof OverrunError)) throw new Error(describe(error));
      strictUntil ||= performance.now() + STRICT_FOR_MS;
      throw error;
    }
  };
}
