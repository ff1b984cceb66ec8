import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import type { Logger } from 'pino';
import type { Config } from '../config/config.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { replaceFile, tryReadFile } from './files.ts';

export const ADMIN_KEY_FILE = 'admin.key';

const PLACEHOLDER = /^change[-_ ]?me/i;
/** Anything shorter is what a power cut or an edit left of a key. */
const USABLE_KEY = /^[\x21-\x7e]{16,}$/;

export const isUsableKey = (key: string): boolean => USABLE_KEY.test(key) && !PLACEHOLDER.test(key);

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

function placeholdersIn(section: unknown, name: string): string[] {
  return Object.entries(section ?? {})
    .filter(([key, value]) => key.endsWith('api_key') && typeof value === 'string' && PLACEHOLDER.test(value))
    .map(([key]) => `${name}.${key}`);
}

/** A key copied from an example is known to everyone who has read that example. */
export function refusePlaceholderKeys({ http, receivers, senders }: Config): void {
  const names = [
    ...placeholdersIn(http, 'http'),
    ...[...receivers, ...senders].flatMap(({ id, options }) => placeholdersIn(options, `${id}: options`)),
  ];
  if (names.length === 0) return;
  const advice = 'replace it with a random key, such as the output of `openssl rand -hex 16`';
  const lines = names.map((name) => `${name} is still a "change-me" placeholder; ${advice}`);
  throw new OperatorError(lines.join('\n'), { exitCode: 2 });
}
