import { readFile } from 'node:fs/promises';
import type { Config } from '../config/config.ts';
import { loadConfig } from '../config/load.ts';
import { describeError, OperatorError } from '../core/errors.ts';

export async function loadWithoutSecrets(file: string): Promise<Config> {
  const content = await readFile(file).catch((error) => {
    throw new OperatorError(`cannot read the config: ${describeError(error)}`, { exitCode: 2 });
  });
  return loadConfig(content, { file, secrets: 'skip' });
}
