import { createReadStream, existsSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { describeError, OperatorError } from '../core/errors.ts';
import { MAX_CONFIG_BYTES } from '../core/limits.ts';

/** The built program lies in dist/, beside the shipped config. */
function advice(error: unknown): string {
  const example = fileURLToPath(new URL('../bridge.yaml', import.meta.url));
  const missing = (error as NodeJS.ErrnoException).code === 'ENOENT';
  return missing && existsSync(example) ? `; there is an example to copy at ${example}` : '';
}

/** Of a file that is too large, only enough for the loader to refuse it. `-` is standard input. */
export async function readConfigFile(path: string): Promise<Buffer> {
  try {
    return await buffer(path === '-' ? process.stdin : createReadStream(path, { end: MAX_CONFIG_BYTES }));
  } catch (error) {
    throw new OperatorError(`cannot read the config: ${describeError(error)}${advice(error)}`, { exitCode: 2 });
  }
}
