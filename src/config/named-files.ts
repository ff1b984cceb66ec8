import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { credentialsPath } from '../connectors/credentials.ts';
import { VARIABLES_FILE } from '../core/variables.ts';
import { isMapping } from './reader.ts';
import { placeholderFiles } from './secrets.ts';
import { Source } from './source.ts';

function* filesIn(value: unknown, key: string, folder: string): Generator<string> {
  if (Array.isArray(value)) for (const item of value) yield* filesIn(item, key, folder);
  if (isMapping(value))
    for (const [name, child] of Object.entries(value)) yield* filesIn(child, name.toLowerCase(), folder);
  if (typeof value !== 'string') return;
  for (const file of placeholderFiles(value)) yield resolve(folder, file);
  if (key.endsWith('_file')) yield resolve(folder, value);
  if (key === 'credentials_uri') yield credentialsPath(value, folder);
}

/** The absolute paths of the certificates and secrets that a config names, and of the box's variables. It reads none of them. */
export function namedFiles(content: Uint8Array, file: string): string[] {
  const variables = [resolve(dirname(file), VARIABLES_FILE)].filter((path) => existsSync(path));
  return [...new Set([...filesIn(new Source(content, file).value, '', dirname(file)), ...variables])];
}
