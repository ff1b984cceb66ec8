import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { Duplex, PassThrough } from 'node:stream';
import { OperatorError } from '../core/errors.ts';

/** PEM text, or the config key that names it. `cert` and `key` come together or not at all. */
export interface TlsParts {
  cert?: string | undefined;
  key?: string | undefined;
  ca?: string | undefined;
}

const CERTIFICATE = /-----BEGIN (?:TRUSTED |X509 )?CERTIFICATE-----[\s\S]*?(?:-----END [A-Z0-9 ]+-----|$)/g;
const USABLE_KEYS = 'use RSA of 2048 bits or more, EC on P-256 or P-384, or Ed25519';

/**
 * Throws an OperatorError, in plain words, for material with which no handshake can succeed. Node itself accepts much
 * of that. Dates are left to the peer, since this box's clock may not be set yet.
 */
export async function checkCertificates({ cert, key, ca }: TlsParts, names: TlsParts): Promise<void> {
  if (ca !== undefined) readCertificates(ca, names.ca);
  if (cert === undefined || key === undefined) return;
  const chain = readCertificates(cert, names.cert);
  const privateKey = readKey(key, names.key);
  const position = chain.findIndex((certificate) => certificate.checkPrivateKey(privateKey));
  if (position > 0) {
    throw new OperatorError(
      `${names.cert} is in the wrong order: put the certificate that belongs to ${names.key} first, then its issuers`,
    );
  }
  if (position < 0) {
    const [ofCertificate, ofKey] = [kindOf((chain[0] as X509Certificate).publicKey), kindOf(privateKey)];
    const detail = ofCertificate === ofKey ? '' : ` (the certificate is ${ofCertificate}, and the key is ${ofKey})`;
    throw new OperatorError(
      `${names.key} is not the key of the certificate in ${names.cert}${detail}; use the two files that were made together`,
    );
  }
  await handshake(cert, key).catch((error: { code?: string }) => {
    const problem = /MD_TOO_WEAK|CA_KEY_TOO_SMALL/.test(error.code ?? '')
      ? 'its issuer or its signature is too weak for TLS; have it issued again with SHA-256 and a key of 2048 bits or more'
      : `TLS cannot use its key, which is ${kindOf(privateKey)}; ${USABLE_KEYS}`;
    throw new OperatorError(`${names.cert}: ${problem}`, { cause: error });
  });
}

function readCertificates(pem: string, name: string | undefined): X509Certificate[] {
  const blocks = pem.match(CERTIFICATE);
  if (!blocks) throw new OperatorError(`${name} holds ${inPlaceOf('certificate', pem)}`);
  return blocks.map((block, index) => {
    try {
      return new X509Certificate(block);
    } catch {
      throw new OperatorError(`${name}: certificate number ${index + 1} is damaged or cut short; copy it again`);
    }
  });
}

function readKey(pem: string, name: string | undefined): KeyObject {
  if (!pem.includes('PRIVATE KEY-----')) throw new OperatorError(`${name} holds ${inPlaceOf('private key', pem)}`);
  if (/BEGIN ENCRYPTED|Proc-Type: 4,ENCRYPTED/.test(pem)) {
    throw new OperatorError(`${name} is locked with a passphrase; unlock it with: openssl pkey -in KEY -out NEW_KEY`);
  }
  if (pem.includes('BEGIN OPENSSH')) throw new OperatorError(`${name} holds an SSH key, not the key of a certificate`);
  try {
    return createPrivateKey(pem);
  } catch {
    throw new OperatorError(`${name}: the private key is damaged or cut short; copy it again`);
  }
}

function inPlaceOf(wanted: string, pem: string): string {
  const label = /-----BEGIN [A-Z ]*?(CERTIFICATE REQUEST|CERTIFICATE|PRIVATE KEY|PUBLIC KEY)-----/.exec(pem)?.[1];
  if (label) return `a ${label.toLowerCase()}, not a ${wanted}`;
  return `no ${wanted}: expected PEM text, which starts with -----BEGIN`;
}

function kindOf({ asymmetricKeyType: type, asymmetricKeyDetails: details }: KeyObject): string {
  const size = details?.modulusLength ? `of ${details.modulusLength} bits` : details?.namedCurve;
  return [type?.toUpperCase(), size].filter(Boolean).join(' ');
}

/** In memory. Only a real handshake shows whether this Node's TLS can sign with the key. */
async function handshake(cert: string, key: string): Promise<void> {
  const { connect, createSecureContext, TLSSocket } = await import('node:tls');
  const secureContext = createSecureContext({ cert, key });
  const [up, down] = [new PassThrough(), new PassThrough()];
  const server = new TLSSocket(Duplex.from({ readable: up, writable: down }), { isServer: true, secureContext });
  const client = connect({ socket: Duplex.from({ readable: down, writable: up }), rejectUnauthorized: false });
  try {
    await new Promise((resolve, reject) => {
      server.on('error', reject);
      client.on('error', reject).once('secureConnect', resolve);
    });
  } finally {
    client.destroy();
    server.destroy();
  }
}
