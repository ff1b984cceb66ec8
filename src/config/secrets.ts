// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is the syntax of the config's placeholders
import { resolve } from 'node:path';
import { describeError } from '../core/errors.ts';
import { PLACEHOLDER, VARIABLES_FILE } from '../core/variables.ts';
import { readSmallText } from '../platform/configured-file.ts';
import type { VariableLookup } from './variables.ts';

const SECRET_KEY =
  /password|secret|token$|(api|auth|access|subscription|functions)[_-]?key$|key_pem$|authorization$|cookie$/i;
const URL_PASSWORD = /^\w[\w+.-]*:\/\/[^/@:]*:([^/]+)@/;

/** Whether a key, or a header, of this name holds a secret. */
export const isSecretName = (name: string): boolean => SECRET_KEY.test(name) && !/_file$/i.test(name);

export function placeholderFiles(text: string): string[] {
  return [...text.matchAll(PLACEHOLDER)].flatMap(([, escaped, file]) => (!escaped && file) || []);
}

/** `read` needs every variable and file. `try` does without those that are missing. `skip` also opens no file. */
export type SecretsMode = 'read' | 'try' | 'skip';

export interface Filled {
  /** A placeholder that was not read stands in it as `<NAME>`. */
  text: string;
  unread: { name: string; cause: string }[];
}

/** Fills in `${VAR}`, `${VAR:-default}` and `${file:PATH}`; `$${` is a plain `${`. */
export function fillPlaceholders(
  text: string,
  directory: string,
  mode: SecretsMode,
  variables: VariableLookup,
): Filled {
  const unread: Filled['unread'] = [];
  const leave = (name: string, cause: string): string => {
    unread.push({ name, cause });
    return `<${name.replaceAll('/', '_')}>`;
  };
  const fill = (whole: string, escaped: string, file?: string, variable = '', fallback?: string): string => {
    if (escaped) return whole.slice(1);
    if (file === undefined) {
      try {
        const value = variables.get(variable);
        const unset = `the environment variable ${variable} is not set, nor is it in ${VARIABLES_FILE}`;
        // As in a shell, the default also stands in for an empty value.
        return (value || fallback) ?? value ?? leave(variable, unset);
      } catch (error) {
        return leave(variable, describeError(error));
      }
    }
    if (mode === 'skip') return leave(file, `${file} is not read`);
    try {
      return readSmallText(resolve(directory, file)).replace(/[\r\n]+$/, '');
    } catch (error) {
      return leave(file, `cannot read the secret: ${describeError(error)}`);
    }
  };
  return { text: text.replace(PLACEHOLDER, fill), unread };
}

/** A placeholder that is misspelled would be taken as text. `file` is the whole config. No value is quoted back. */
export function placeholderSlip(text: string, file: string): string | undefined {
  const rest = text.replace(PLACEHOLDER, ' ');
  // JSONata's `${ key: value }` is left alone.
  if (/\$\{ *[A-Za-z_][\w.-]* *([}/]|$|[:?=+]\S)|\$\([A-Z_]+\)/.test(rest))
    return 'write a variable as ${NAME}, ${NAME:-default} or ${file:PATH}, and a plain ${ as $${';
  const isVariable = (name: string): boolean => file.includes(`\${${name}}`) || file.includes(`\${${name}:-`);
  for (const [, bare, braced] of rest.matchAll(/\$([A-Z][A-Z\d_]+)\b|\{([A-Z][A-Z\d_]+)\}/g)) {
    const name = (bare ?? braced) as string;
    if (isVariable(name) || (bare && name !== 'SYS' && Object.hasOwn(process.env, name)))
      return `write the variable ${name} as \${${name}}`;
  }
  return undefined;
}

/** Text that `fillPlaceholders` gives back as it is now. */
export const escapePlaceholders = (text: string): string => text.replaceAll('${', () => '$${');

/** The passwords and keys in a config, including those inside URLs. */
export function findSecrets(value: unknown, key = ''): string[] {
  if (typeof value === 'string') return isSecretName(key) ? [value] : (URL_PASSWORD.exec(value)?.slice(1) ?? []);
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([name, child]) => findSecrets(child, name));
}
