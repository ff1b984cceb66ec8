import type { Config } from '../config/config.ts';
import { readConfigFile } from '../config/read-file.ts';
import { ReaderProcess } from '../config/reader-process.ts';

/** A file this small cannot reach the memory limit of the process that reads configs for `run`, so it need not start. */
const SMALL_BYTES = 64 << 10;

export async function loadWithoutSecrets(file: string): Promise<Config> {
  const content = await readConfigFile(file);
  const options = { file, secrets: 'skip' } as const;
  if (content.length > SMALL_BYTES) return new ReaderProcess().run('loadConfig', content, options);
  return (await import('../config/load.ts')).loadConfig(content, options);
}
