import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { describeError, OperatorError } from '../core/errors.ts';
import { MAX_CONFIG_BYTES } from './limits.ts';

/** Of a file that is too large, only enough for the loader to refuse it. `-` is standard input. */
export async function readConfigFile(path: string): Promise<Buffer> {
  try {
    return await buffer(path === '-' ? process.stdin : createReadStream(path, { end: MAX_CONFIG_BYTES }));
  } catch (error) {
    throw new OperatorError(`cannot read the config: ${describeError(error)}`, { exitCode: 2 });
  }
}
