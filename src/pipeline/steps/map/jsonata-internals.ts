// All that leans on the insides of jsonata 2.3.3. test/steps/map.test.ts compares the result with the library itself.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { compileFunction } from 'node:vm';
import type Jsonata from 'jsonata';

export type JsonataNode = Jsonata.ExprNode;

export interface Expression extends Omit<Jsonata.Expression, 'evaluate'> {
  evaluate(input: unknown, bindings?: Record<string, unknown>): unknown;
}

type Compile = (source: string, options?: Jsonata.JsonataOptions) => Expression;

/** Called with the result of each part of an expression. */
export type Observer = (node: JsonataNode, result: unknown) => void;

let observer: Observer | undefined;

const EDITS: readonly [RegExp, string][] = [
  [/\basync (?=function|\()|\bawait /g, ''],
  // V8 puts a function that is assigned straight to a property into the old generation, with all that it refers to.
  [/(\.\w+ = )(?=function ?\()/g, '$1onResult && '],
  // Its own hooks are looked up through every scope, twice for each node.
  [/environment\.lookup\(Symbol\.for\('jsonata\.__evaluate_entry'\)\)/, 'undefined'],
  [/environment\.lookup\(Symbol\.for\('jsonata\.__evaluate_exit'\)\)/, 'onResult'],
  [/enclosingEnvironment\.lookup\(Symbol\.for\('jsonata\.__createFrame_push'\)\)/, 'undefined'],
];

/**
 * The library awaits every node, only so that a program can add asynchronous functions. Steps are synchronous, which is
 * what keeps messages in order, so it is loaded with those keywords left out.
 */
function load(): Compile {
  const file = createRequire(import.meta.url).resolve('jsonata');
  const source = EDITS.reduce(
    (text, [pattern, replacement]) => {
      if (text.search(pattern) < 0) throw new Error(`${file} is not the version of jsonata that edgebridge needs`);
      return text.replace(pattern, replacement);
    },
    readFileSync(file, 'utf8'),
  );
  const module = { exports: {} };
  const promise = { all: (results: unknown[]): unknown[] => results };
  const onResult = (node: JsonataNode, _input: unknown, _scope: unknown, result: unknown): void =>
    observer?.(node, result);
  const run = compileFunction(source, ['module', 'exports', 'Promise', 'onResult'], { filename: file });
  run(module, module.exports, promise, onResult);
  return module.exports as Compile;
}

let library: Compile | undefined;

export const compile: Compile = (source, options) => {
  library ??= load();
  return library(source, options);
};

export function observe(next: Observer): void {
  observer = next;
}

export function isFunction(value: object): boolean {
  return typeof value === 'function' || '_jsonata_lambda' in value || '_jsonata_function' in value;
}

/** A list that a path has gathered, as opposed to one that was in the payload. */
export const isSequence = (value: object): boolean => 'sequence' in value && Array.isArray(value);

/** Every node of an expression's tree. */
export function nodesOf(expression: Expression): JsonataNode[] {
  const seen = new Set<object>([expression.ast()]);
  for (const node of seen) {
    for (const child of Object.values(node)) if (typeof child === 'object' && child !== null) seen.add(child);
  }
  return [...seen].filter((node): node is JsonataNode => 'type' in node);
}
