import { readFile } from 'node:fs/promises';
import type { Config } from '../config/config.ts';
import { loadConfig } from '../config/load.ts';
import { failUnreadable } from '../config/problems.ts';

export async function loadWithoutSecrets(file: string): Promise<Config> {
  const content = await readFile(file).catch(failUnreadable);
  return loadConfig(content, { file, secrets: 'skip' });
}
