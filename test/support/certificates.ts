import { generateKeyPairSync, type KeyPairKeyObjectResult, randomBytes, sign, X509Certificate } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Certificates {
  ca: string;
  serverCert: string;
  serverKey: string;
  clientCert: string;
  clientKey: string;
}

export interface Issued {
  name: string;
  keys: KeyPairKeyObjectResult;
  cert: string;
  key: string;
}

const DAY_MS = 86_400_000;

function der(tag: number, ...parts: Buffer[]) {
  const body = Buffer.concat(parts);
  const size = body.length;
  const length = size < 128 ? [size] : size < 256 ? [0x81, size] : [0x82, size >> 8, size & 0xff];
  return Buffer.concat([Buffer.from([tag, ...length]), body]);
}

const hex = (digits: string) => Buffer.from(digits, 'hex');
const sequence = (...parts: Buffer[]) => der(0x30, ...parts);
const commonName = (name: string) => sequence(der(0x31, sequence(hex('0603550403'), der(0x0c, Buffer.from(name)))));
const utcTime = (time: number) =>
  der(0x17, Buffer.from(new Date(time).toISOString().replace(/^\d\d|[-T:]|\.\d+/g, '')));
const altName = (host: string) =>
  /^[\d.]+$/.test(host) ? der(0x87, Buffer.from(host.split('.').map(Number))) : der(0x82, Buffer.from(host));
const ECDSA_WITH_SHA256 = sequence(hex('06082a8648ce3d040302'));

/** An X.509 certificate, good for two days. With no issuer it is an authority, whose key must be EC. */
export function issueCertificate({
  name,
  issuer,
  hosts = [],
  keys = generateKeyPairSync('ec', { namedCurve: 'P-256' }),
}: {
  name: string;
  issuer?: Issued;
  hosts?: string[];
  keys?: KeyPairKeyObjectResult;
}): Issued {
  const basicConstraints = sequence(hex('0603551d130101ff'), der(0x04, sequence(hex(issuer ? '' : '0101ff'))));
  const altNames = hosts.length > 0 ? [sequence(hex('0603551d11'), der(0x04, sequence(...hosts.map(altName))))] : [];
  const body = sequence(
    hex('a003020102'),
    der(0x02, hex('01'), randomBytes(8)),
    ECDSA_WITH_SHA256,
    commonName(issuer?.name ?? name),
    sequence(utcTime(Date.now() - DAY_MS), utcTime(Date.now() + 2 * DAY_MS)),
    commonName(name),
    keys.publicKey.export({ type: 'spki', format: 'der' }),
    der(0xa3, sequence(basicConstraints, ...altNames)),
  );
  const signature = sign('sha256', body, (issuer?.keys ?? keys).privateKey);
  const cert = new X509Certificate(sequence(body, ECDSA_WITH_SHA256, der(0x03, hex('00'), signature))).toString();
  return { name, keys, cert, key: String(keys.privateKey.export({ type: 'pkcs8', format: 'pem' })) };
}

/** Paths of a new authority, a server certificate for localhost and 127.0.0.1, and a client certificate. */
export function makeCertificates(directory: string): Certificates {
  mkdirSync(directory, { recursive: true });
  const path = (name: string): string => join(directory, name);
  const issuer = issueCertificate({ name: 'ca' });
  const server = issueCertificate({ name: 'server', issuer, hosts: ['localhost', '127.0.0.1'] });
  for (const { name, cert, key } of [issuer, server, issueCertificate({ name: 'client', issuer })]) {
    writeFileSync(path(`${name}.pem`), cert);
    writeFileSync(path(`${name}.key`), key);
  }
  return {
    ca: path('ca.pem'),
    serverCert: path('server.pem'),
    serverKey: path('server.key'),
    clientCert: path('client.pem'),
    clientKey: path('client.key'),
  };
}
