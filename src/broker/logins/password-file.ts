import { readLines } from './import-lines.ts';
import { nameProblem, passwordProblem } from './names.ts';
import { isHash } from './passwords.ts';

/** crypt(3), htpasswd and mosquitto-go-auth. Taken for a plain password, such a hash would lock its device out. */
const FOREIGN_HASH = /^(\$[\w-]{1,12}\$.*\$|\{S?SHA\d*\}|PBKDF2\$)/;
const UNIX_ACCOUNT = /^[^:]*:\d+:\d+:[^:]*:[^:]*:/;

function secretProblem(secret: string): string | undefined {
  if (isHash(secret)) return undefined;
  if (/^\$[67]\$/.test(secret)) return 'the hash is damaged';
  if (secret.startsWith('$argon2')) return 'Argon2 hashes are not supported: add this user with `edgebridge user add`';
  if (FOREIGN_HASH.test(secret))
    return 'mosquitto_passwd did not make this hash: add the user with `edgebridge user add`';
  return UNIX_ACCOUNT.test(secret) ? "this is a Linux account, not one of Mosquitto's" : passwordProblem(secret);
}

/** The hash or the plain password of each user in a mosquitto_passwd file. No error quotes either. */
export function parsePasswordFile(text: string): Map<string, string> {
  const secrets = new Map<string, string>();
  readLines('password file', text, (line) => {
    const colon = line.indexOf(':');
    if (colon < 0) return 'expected NAME:HASH or NAME:PASSWORD';
    const [name, secret] = [line.slice(0, colon).trim(), line.slice(colon + 1).trim()];
    if ((secrets.get(name) ?? secret) !== secret) return 'this user appears earlier with another password';
    secrets.set(name, secret);
    return nameProblem(name) ?? secretProblem(secret);
  });
  return secrets;
}
