import { isUtf8 } from 'node:buffer';
import { resolve } from 'node:path';
import { describeError } from '../core/errors.ts';
import { notUtf8, readSmallTextFile } from '../platform/configured-file.ts';

const PLACEHOLDER = /\$(\$?)\{(?:file:([^}]+)|([A-Za-z_]\w*))\}/g;
export const SECRET_KEY = /password|secret|token$|api_key$|key_pem$/i;
const URL_PASSWORD = /^\w[\w+.-]*:\/\/[^/@:]*:([^/]+)@/;

function readSecret(path: string): string {
  const bytes = readSmallTextFile(path);
  if (!isUtf8(bytes)) throw notUtf8(path);
  return new TextDecoder().decode(bytes).replace(/[\r\n]+$/, '');
}

export function hasPlaceholder(text: string): boolean {
  return [...text.matchAll(PLACEHOLDER)].some(([, escaped]) => !escaped);
}

export function placeholderFiles(text: string): string[] {
  return [...text.matchAll(PLACEHOLDER)].flatMap(([, escaped, file]) => (!escaped && file) || []);
}

/** Fills in `${VAR}` and `${file:PATH}`; `$${` is a plain `${`. Throws with the cause if one cannot be read. */
export function fillPlaceholders(text: string, directory: string): string {
  return text.replace(PLACEHOLDER, (whole, escaped: string, file?: string, variable = '') => {
    if (escaped) return whole.slice(1);
    if (file === undefined) {
      const value = process.env[variable];
      if (value === undefined) throw new Error(`the environment variable ${variable} is not set`);
      return value;
    }
    try {
      return readSecret(resolve(directory, file));
    } catch (error) {
      throw new Error(`cannot read the secret: ${describeError(error)}`);
    }
  });
}

/** The passwords and keys in a config, including those inside URLs. */
export function findSecrets(value: unknown, key = ''): string[] {
  if (typeof value === 'string') return SECRET_KEY.test(key) ? [value] : (URL_PASSWORD.exec(value)?.slice(1) ?? []);
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([name, child]) => findSecrets(child, name));
}
