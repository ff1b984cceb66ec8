import { readFile } from 'node:fs/promises';
import { describeError, OperatorError } from '../core/errors.ts';

/** The text of a file that the config names under `key`. */
export async function readConfiguredFile(key: string, path: string): Promise<string> {
  try {
    return new TextDecoder().decode(await readFile(path));
  } catch (error) {
    throw new OperatorError(`${key}: ${describeError(error)}`);
  }
}
