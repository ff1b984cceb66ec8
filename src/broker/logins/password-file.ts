import { OperatorError } from '../../core/errors.ts';
import { isHash } from './passwords.ts';

const PROBLEMS_SHOWN = 10;

function hashProblem(hash: string): string | undefined {
  if (isHash(hash)) return undefined;
  if (hash.startsWith('$argon2')) return 'Argon2 hashes are not supported: add this user with `edgebridge user add`';
  if (/^\$[67]\$/.test(hash)) return 'the hash is damaged';
  return 'the password is not a $6$ or $7$ hash: `mosquitto_passwd -U FILE` hashes a file of plain passwords';
}

/** The hash of each user in a mosquitto_passwd file. Any bad line refuses the whole file; no error quotes a hash. */
export function parsePasswordFile(
  text: string,
  nameProblem: (name: string) => string | undefined,
): Map<string, string> {
  const hashes = new Map<string, string>();
  const problems: string[] = [];
  for (const [index, untrimmed] of text.split(/\r\n?|\n/).entries()) {
    const line = untrimmed.trim();
    if (line === '' || line.startsWith('#')) continue;
    const colon = line.indexOf(':');
    const name = line.slice(0, colon).trim();
    const hash = line.slice(colon + 1).trim();
    const repeated =
      (hashes.get(name) ?? hash) === hash ? undefined : 'this user appears earlier with another password';
    const problem = colon < 0 ? 'expected NAME:HASH' : (nameProblem(name) ?? hashProblem(hash) ?? repeated);
    if (problem) problems.push(`line ${index + 1}: ${problem}`);
    else hashes.set(name, hash);
  }
  if (hashes.size === 0 && problems.length === 0) problems.push('the file holds no users');
  if (problems.length === 0) return hashes;
  const more = problems.length > PROBLEMS_SHOWN ? [`and ${problems.length - PROBLEMS_SHOWN} more`] : [];
  throw new OperatorError(['nothing was imported', ...problems.slice(0, PROBLEMS_SHOWN), ...more].join('\n'), {
    exitCode: 2,
  });
}
