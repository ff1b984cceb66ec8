import { createPrivateKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { describeError, OperatorError } from '../../core/errors.ts';
import { errorCode, OWNER_ONLY } from '../../platform/files.ts';

export async function createSigningKey(file: string): Promise<KeyObject> {
  const { privateKey } = generateKeyPairSync('ed25519');
  try {
    await writeFile(file, privateKey.export({ type: 'pkcs8', format: 'pem' }), {
      flag: 'wx',
      mode: OWNER_ONLY,
      flush: true,
    });
  } catch (error) {
    const cause =
      errorCode(error) === 'EEXIST'
        ? 'it exists, and sites may trust it; `edgebridge fleet pubkey` prints its public key'
        : describeError(error);
    throw new OperatorError(`cannot write ${file}: ${cause}`, { exitCode: 2 });
  }
  return privateKey;
}

export async function readSigningKey(file: string): Promise<KeyObject> {
  const fail = (cause: string): never => {
    throw new OperatorError(`cannot use ${file} as a signing key: ${cause}`, { exitCode: 2 });
  };
  const pem = new TextDecoder().decode(await readFile(file).catch((error: unknown) => fail(describeError(error))));
  if (pem.includes('ENCRYPTED')) fail(`it has a passphrase; pass <(openssl pkey -in ${file}) in its place`);
  try {
    const key = createPrivateKey(pem.trim());
    if (key.asymmetricKeyType === 'ed25519') return key;
  } catch {
    // OpenSSL's own words for this say nothing more.
  }
  return fail('expected an Ed25519 private key in PEM, as `edgebridge fleet keygen` writes');
}
