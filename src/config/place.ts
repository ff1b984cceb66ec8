import type { KeyPath } from '../connectors/spec.ts';

/** Where the file wrote a value, which may be in another shape and in other words than its schema has. */
export interface Place {
  /** The path in the file, for a path below the value. */
  pathOf(below: KeyPath): KeyPath;
  reword(message: string): string;
}

export function placeAt(path: KeyPath): Place {
  return { pathOf: (below) => [...path, ...below], reword: (message) => message };
}
