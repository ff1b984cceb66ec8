import { createPublicKey, generateKeyPairSync } from 'node:crypto';
import { expect, test } from 'vitest';
import { checkCertificates } from '../../src/platform/certificates.ts';
import { issueCertificate } from '../support/certificates.ts';

const check = (parts) => checkCertificates(parts, { cert: 'cert_file', key: 'key_file', ca: 'ca_file' });
const withKey = (type, options = {}) =>
  issueCertificate({ name: 'box', keys: generateKeyPairSync(type, options), issuer: authority });

const authority = issueCertificate({ name: 'authority' });
const ec = issueCertificate({ name: 'box', issuer: authority });
const rsa = withKey('rsa', { modulusLength: 2048 });
const locked = (type) => rsa.keys.privateKey.export({ type, format: 'pem', cipher: 'aes-128-cbc', passphrase: 'x' });

test.each([
  ['EC', ec],
  ['RSA', rsa],
  ['Ed25519', withKey('ed25519')],
  ['a chain', { cert: ec.cert + authority.cert, key: ec.key, ca: `# a comment\n${authority.cert}${rsa.cert}` }],
  ['one file for both', { cert: ec.key + ec.cert, key: ec.key + ec.cert }],
  ['CRLF', { cert: ec.cert.replaceAll('\n', '\r\n'), key: ec.key.replaceAll('\n', '\r\n') }],
  ['an authority alone', { ca: authority.cert }],
])('accepts %s', async (_, parts) => {
  await expect(check(parts)).resolves.toBeUndefined();
});

test.each([
  [{ cert: ec.cert, key: rsa.key }, 'the certificate is EC prime256v1, and the key is RSA of 2048 bits'],
  [{ cert: ec.cert, key: authority.key }, 'key_file is not the key of the certificate in cert_file; use'],
  [{ cert: authority.cert + ec.cert, key: ec.key }, 'cert_file is in the wrong order'],
  [{ cert: ec.key, key: ec.cert }, 'cert_file holds a private key, not a certificate'],
  [{ cert: ec.cert, key: ec.cert }, 'key_file holds a certificate, not a private key'],
  [{ cert: ec.cert, key: createPublicKey(ec.key).export({ type: 'spki', format: 'pem' }) }, 'holds a public key'],
  [{ cert: ec.cert.replaceAll('CERTIFICATE', 'CERTIFICATE REQUEST'), key: ec.key }, 'holds a certificate request'],
  [{ cert: ec.cert, key: '' }, 'key_file holds no private key'],
  [{ cert: ec.cert, key: ec.key.slice(0, 100) }, 'key_file: the private key is damaged'],
  [{ cert: ec.cert + authority.cert.slice(0, 200), key: ec.key }, 'cert_file: certificate number 2 is damaged'],
  [{ cert: rsa.cert, key: locked('pkcs8') }, 'key_file is locked with a passphrase'],
  [{ cert: rsa.cert, key: locked('pkcs1') }, 'key_file is locked with a passphrase'],
  [withKey('rsa', { modulusLength: 512 }), 'TLS cannot use its key, which is RSA of 512 bits'],
  [withKey('ec', { namedCurve: 'secp256k1' }), 'TLS cannot use its key, which is EC secp256k1'],
  [{ ca: '' }, 'ca_file holds no certificate'],
  [{ ca: authority.cert + ec.cert.replace(/\n.{8}/, '\n') }, 'ca_file: certificate number 2 is damaged'],
])('refuses material that cannot work, in plain words (%#)', async (parts, words) => {
  await expect(check(parts)).rejects.toThrow(words);
});
