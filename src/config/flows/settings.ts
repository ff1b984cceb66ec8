// Flows write a transport's options flat. Its schema has them in groups, such as `options.session`.
import type * as z from 'zod';
import type { KeyPath } from '../../connectors/spec.ts';
import type { Place } from '../place.ts';
import { type Reader, suggestion } from '../reader.ts';
import { alternatives, shapeOf } from '../schema-walk.ts';

const GROUPS = new Set(['options', 'session', 'sender', 'receiver', 'publisher', 'subscription']);

/** The transports' own messages use the words of GoBridge's lists. */
const FLOW_WORDS: [RegExp, string][] = [
  [/\bbroker_urls?\b/g, 'url'],
  [/\bsession "/g, 'remote "'],
  [/\bso session /g, 'so the remote '],
  [/\bthis receiver\b/g, 'this path'],
  [/\ba route\b/g, 'a flow'],
  [/`transport: queue`/g, '{ queue: NAME }'],
];

/** A value as the file has it, not yet judged. */
export interface Setting {
  value: unknown;
  path: KeyPath;
}

export type Settings = ReadonlyMap<string, Setting>;

export interface FlatKey {
  /** Where the schema has it. */
  nested: KeyPath;
  schema: z.core.$ZodType;
}

export function flatKeys(schema: z.core.$ZodType | undefined, above: KeyPath = []): Map<string, FlatKey> {
  return new Map(
    [...shapeOf(alternatives(schema))].flatMap(([key, child]): [string, FlatKey][] =>
      GROUPS.has(key) ? [...flatKeys(child, [...above, key])] : [[key, { nested: [...above, key], schema: child }]],
    ),
  );
}

export function settingsOf(mapping: Record<string, unknown>, path: KeyPath): Map<string, Setting> {
  return new Map(Object.entries(mapping).map(([key, value]) => [key.toLowerCase(), { value, path: [...path, key] }]));
}

/** Values that the file did not write. A mistake in one is reported at `path`. */
export function implied(values: Record<string, unknown>, path: KeyPath): Settings {
  return new Map(Object.entries(values).map(([key, value]) => [key, { value, path }]));
}

/** Later ones win. */
export const merged = (...layers: Settings[]): Settings => new Map(layers.flatMap((layer) => [...layer]));

export const only = (settings: Settings, wanted: (key: string) => boolean): Settings =>
  new Map([...settings].filter(([key]) => wanted(key)));

/** Reports the other keys. `advice` may know better than a near miss where one of them belongs. */
export function knownSettings(
  reader: Reader,
  settings: Settings,
  known: readonly string[],
  advice: (key: string) => string | undefined = () => undefined,
): Settings {
  for (const [key, { path }] of only(settings, (key) => !known.includes(key)))
    reader.source.report(path, advice(key) ?? `unknown key${suggestion(key, known)}`, 'key');
  return only(settings, (key) => known.includes(key));
}

/** The settings in the shape of the schema, and the way back to where each was written. */
export function nest(keys: ReadonlyMap<string, FlatKey>, settings: Settings, path: KeyPath): [value: object, Place] {
  const value: Record<string, unknown> = {};
  for (const [key, setting] of settings) {
    const groups = keys.get(key)?.nested.slice(0, -1);
    if (!groups) continue;
    let group = value;
    for (const name of groups) {
      group[name] ??= {};
      group = group[name] as Record<string, unknown>;
    }
    group[key] = setting.value;
  }
  const pathOf = (below: KeyPath): KeyPath => {
    const at = below.findIndex((step) => !GROUPS.has(String(step)));
    const key = String(below[at]);
    if (!keys.has(key)) return path;
    return [...(settings.get(key)?.path ?? [...path, key]), ...below.slice(at + 1)];
  };
  const reword = (message: string): string =>
    FLOW_WORDS.reduce((text, [theirs, ours]) => text.replace(theirs, ours), message);
  return [value, { pathOf, reword }];
}
