import { isUtf8 } from 'node:buffer';
import { readFileSync, statSync } from 'node:fs';
import { describeError, OperatorError } from '../core/errors.ts';

const MAX_BYTES = 1 << 20;

export const notUtf8 = (path: string): Error => new Error(`${path} is not UTF-8 text; save it with the encoding UTF-8`);

/** A secret, a certificate or the like. A NUL means UTF-16, or DER in place of PEM. */
export function readSmallTextFile(path: string): Buffer {
  // The system's error would quote it, and it may be a private key.
  if (/\n|-----BEGIN /.test(path)) throw new Error("expected a file's name, not its content");
  const stats = statSync(path);
  if (!stats.isFile() || stats.size > MAX_BYTES) throw new Error(`${path} is not a file of at most 1 MiB`);
  const bytes = readFileSync(path);
  if (bytes.includes(0)) throw notUtf8(path);
  return bytes;
}

/** For text that is wrong if one character of it is. */
export function readSmallText(path: string): string {
  const bytes = readSmallTextFile(path);
  if (!isUtf8(bytes)) throw notUtf8(path);
  return new TextDecoder().decode(bytes);
}

/** The text of a file that the config names under `key`. */
export async function readConfiguredFile(key: string, path: string): Promise<string> {
  try {
    return new TextDecoder().decode(readSmallTextFile(path));
  } catch (error) {
    throw new OperatorError(`${key}: ${describeError(error)}`);
  }
}
