import { dirname, resolve } from 'node:path';
import { isMapping } from './reader.ts';
import { placeholderFiles } from './secrets.ts';
import { Source } from './source.ts';

function* filesIn(value: unknown, key: string): Generator<string[]> {
  if (Array.isArray(value)) for (const item of value) yield* filesIn(item, key);
  if (isMapping(value)) for (const [name, child] of Object.entries(value)) yield* filesIn(child, name.toLowerCase());
  if (typeof value !== 'string') return;
  for (const file of placeholderFiles(value)) yield [file];
  if (key.endsWith('_file')) yield [value];
  if (key === 'credentials_uri') yield ['credentials', value.replace('file://', '').replace(/(\.json)?$/, '.json')];
}

/** The absolute paths of the certificates and secrets that a config names. It reads none of them. */
export function namedFiles(content: Uint8Array, file: string): string[] {
  const paths = [...filesIn(new Source(content, file).value, '')].map((steps) => resolve(dirname(file), ...steps));
  return [...new Set(paths)];
}
