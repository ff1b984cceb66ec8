import { createHash, pbkdf2, randomBytes, randomInt, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';

// Hashes are kept as mosquitto_passwd writes them: `$7$rounds$salt$digest` is PBKDF2-SHA512, and the older
// `$6$salt$digest` is SHA-512 of the password and then the salt.
const HASH = /^\$(?:6|7\$([1-9]\d{0,5}))\$([A-Za-z0-9+/]{2,100}={0,2})\$([A-Za-z0-9+/]{86}==)$/;
const DIGEST_BYTES = 64;

/** Every device logs in at once after a power cut, so the cost is what a Pi can bear a few hundred times over. */
export const CHOSEN_ROUNDS = 25_000;
/** A generated password has 118 bits, which nobody can guess at any speed. */
export const GENERATED_ROUNDS = 4000;
/** For the plain passwords of an import, which may be thousands. Each is strengthened at its first login. */
export const IMPORTED_ROUNDS = 1000;

/** No look-alikes or punctuation, since people type these into devices. */
const ALPHABET = 'abcdefghijkmnpqrstuvwxyzACDEFGHJKLMNPQRTUVWXY34679';
const GENERATED_LENGTH = 21;

function derive(password: Buffer | string, salt: Buffer, rounds: number): Promise<Buffer> {
  return promisify(pbkdf2)(password, salt, rounds, DIGEST_BYTES, 'sha512');
}

export function generatePassword(): string {
  return Array.from({ length: GENERATED_LENGTH }, () => ALPHABET[randomInt(ALPHABET.length)]).join('');
}

export function isHash(text: string): boolean {
  return HASH.test(text);
}

/** Mosquitto's hashes take 101 rounds, or one. */
export function isWeak(hash: string): boolean {
  return Number(HASH.exec(hash)?.[1] ?? 1) < GENERATED_ROUNDS;
}

export async function hashPassword(password: Buffer | string, rounds: number): Promise<string> {
  const salt = randomBytes(12);
  const digest = await derive(password, salt, rounds);
  return `$7$${rounds}$${salt.toString('base64')}$${digest.toString('base64')}`;
}

export async function verifyPassword(password: Buffer, hash: string): Promise<boolean> {
  const [, rounds, saltText, digestText] = HASH.exec(hash) ?? [];
  if (!saltText || !digestText) return false;
  const salt = Buffer.from(saltText, 'base64');
  const digest = rounds
    ? await derive(password, salt, Number(rounds))
    : createHash('sha512').update(password).update(salt).digest();
  return timingSafeEqual(digest, Buffer.from(digestText, 'base64'));
}
