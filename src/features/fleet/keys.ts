import { createPublicKey, type KeyObject } from 'node:crypto';

const PREFIX = 'ed25519:';
const PUBLIC_KEY = /^ed25519:[\w-]{43}$/;

/** One variable may hold several keys. */
export const splitKeys = (text: string): string[] => text.split(/[\s,]+/).filter(Boolean);

/** It never quotes the text, which may be a private key. */
export function publicKeysProblem(text: string): string | undefined {
  const keys = splitKeys(text);
  if (keys.length > 0 && keys.every((key) => PUBLIC_KEY.test(key))) return undefined;
  return text.includes('PRIVATE KEY')
    ? 'this is the private key, which stays with whoever pushes; give the line that `edgebridge fleet keygen` printed'
    : `expected a public key as \`edgebridge fleet keygen\` prints it: ${PREFIX} and 43 characters`;
}

export function formatPublicKey(privateKey: KeyObject): string {
  return PREFIX + createPublicKey(privateKey).export({ format: 'jwk' }).x;
}

export function parsePublicKey(text: string): KeyObject {
  return createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: text.slice(PREFIX.length) } });
}
