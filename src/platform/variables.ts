import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { VARIABLES_FILE } from '../core/variables.ts';
import { readSmallText } from './configured-file.ts';

export const fromEnvironment = (name: string): string | undefined =>
  Object.hasOwn(process.env, name) ? process.env[name] : undefined;

/** Empty if there is no such file. */
export function readVariablesFile(directory: string): string {
  const path = join(directory, VARIABLES_FILE);
  return existsSync(path) ? readSmallText(path) : '';
}
