import { readFile } from 'node:fs/promises';
import type { Config } from '../config/config.ts';
import { failUnreadable } from '../config/problems.ts';
import { ReaderProcess } from '../config/reader-process.ts';

/** Read as `run` reads it, within the same limits. */
export async function loadWithoutSecrets(file: string): Promise<Config> {
  const content = await readFile(file).catch(failUnreadable);
  return new ReaderProcess().load(content, { file, secrets: 'skip' });
}
