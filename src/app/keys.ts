import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import type { Logger } from 'pino';
import { describeError, OperatorError } from '../core/errors.ts';
import { isPlaceholderKey, MIN_KEY_LENGTH } from '../core/limits.ts';
import { replaceFile, tryReadFile } from '../platform/files.ts';

export const ADMIN_KEY_FILE = 'admin.key';

/** A short key is what a power cut or an edit left of one. */
export function isUsableKey(key: string): boolean {
  return key.length >= MIN_KEY_LENGTH && /^[\x21-\x7e]+$/.test(key) && !isPlaceholderKey(key);
}

export async function readAdminKey(stateDir: string): Promise<string | undefined> {
  const key = (await tryReadFile(join(stateDir, ADMIN_KEY_FILE)))?.toString().trim() ?? '';
  return isUsableKey(key) ? key : undefined;
}

function environmentKey(): string | undefined {
  const key = process.env.GOBRIDGE_ADMIN_API_KEY;
  if (!key || isUsableKey(key)) return key || undefined;
  throw new OperatorError('$GOBRIDGE_ADMIN_API_KEY must be a random key of at least 16 characters', { exitCode: 2 });
}

/** The admin key for a config that names none. If it cannot be saved, it lasts for this run. */
export async function fallbackAdminKey(stateDir: string, log: Logger): Promise<string> {
  const known = environmentKey() ?? (await readAdminKey(stateDir));
  if (known) return known;
  const file = join(stateDir, ADMIN_KEY_FILE);
  const key = randomBytes(24).toString('base64url');
  try {
    await replaceFile(file, `${key}\n`);
    log.info({ file }, 'generated an admin key');
  } catch (error) {
    log.warn({ file, cause: describeError(error) }, 'cannot save the generated admin key; set http.admin_api_key');
  }
  return key;
}
