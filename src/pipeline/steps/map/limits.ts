// Keeps an expression from running long or growing without bound. One runs at a time, so its meter is shared.
import { createContext, Script } from 'node:vm';
import { isFunction, isSequence, type JsonataNode, observe } from './jsonata-internals.ts';

/** In characters, counting `ITEM_SIZE` for each item. */
export const MAX_VALUE_SIZE = 8 << 20;
export const MAX_LIST_LENGTH = 250_000;
export const MAX_DEPTH = 500;
/** Of all the text that one run makes, kept or not. */
const MAX_TEXT_MADE = 4 * MAX_VALUE_SIZE;
const ITEM_SIZE = 8;
/** A short run never looks at the clock, so a stall of the whole machine cannot fail it. */
const WORK_BETWEEN_LOOKS = 4096;
const NODE_WORK = 16;
const BUILDS = new Set<string>(['unary', 'binary', 'function', 'apply', 'template']);

export class OverrunError extends Error {
  constructor(milliseconds: number) {
    super(`the expression ran for over ${milliseconds} ms`);
  }
}

export function tooLarge(): Error {
  return new Error(`the expression makes more than ${MAX_VALUE_SIZE >> 20} MiB`);
}

let timeLimit = 0;
let deadline = 0;
let work = 0;
let textMade = 0;

/** What is left of `room` once the value is written out. A part that it holds twice counts twice. */
function roomAfter(value: unknown, room: number, depth: number, final: boolean): number {
  let left = room - ITEM_SIZE - depth;
  if (typeof value === 'string') left -= value.length;
  else if (final && typeof value === 'number' && !Number.isFinite(value))
    throw new Error(`the result holds ${value}, which JSON cannot; was something divided by zero?`);
  else if (value === null || (typeof value !== 'object' && typeof value !== 'function')) return left;
  else if (Array.isArray(value)) for (const item of value) left = roomAfter(item, left, depth + 1, final);
  else if (!isFunction(value))
    for (const key in value) left = roomAfter(value[key as never], left - key.length, depth + 1, final);
  else if (final) throw new Error('the result holds a function; call it, with its arguments in brackets');
  if (left < 0) throw tooLarge();
  return left;
}

/** Throws unless the result can be written as JSON. */
export function checkResult(result: unknown): void {
  roomAfter(result, MAX_VALUE_SIZE, 0, true);
}

function meter({ type }: JsonataNode, result: unknown): void {
  work += NODE_WORK;
  if (typeof result === 'string') {
    work += result.length >> 4;
    if (BUILDS.has(type)) textMade += result.length;
    if (result.length > MAX_VALUE_SIZE || textMade > MAX_TEXT_MADE) throw tooLarge();
  } else if (typeof result === 'object' && result !== null && (BUILDS.has(type) || isSequence(result))) {
    work += (MAX_VALUE_SIZE - roomAfter(result, MAX_VALUE_SIZE, 0, false)) >> 4;
  }
  if (work < WORK_BETWEEN_LOOKS) return;
  work = 0;
  deadline ||= performance.now() + timeLimit;
  if (performance.now() > deadline) throw new OverrunError(timeLimit);
}

observe(meter);

/** For an expression whose every function takes time in proportion to its arguments. */
export function metered(run: () => unknown, milliseconds: number): unknown {
  timeLimit = milliseconds;
  deadline = work = textMade = 0;
  return run();
}

let watchdog: { script: Script; context: { run?: () => unknown } } | undefined;

/** As `metered`, but it can also stop a regular expression or a function midway. That costs a thread for each run. */
export function interruptible(run: () => unknown, milliseconds: number): unknown {
  watchdog ??= { script: new Script('run()'), context: createContext({}) };
  watchdog.context.run = () => metered(run, milliseconds);
  try {
    return watchdog.script.runInContext(watchdog.context, { timeout: milliseconds, displayErrors: false });
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT'
      ? new OverrunError(milliseconds)
      : error;
  }
}
