import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';

export interface Certificates {
  ca: string;
  serverCert: string;
  serverKey: string;
  clientCert: string;
  clientKey: string;
}

/** Paths of a new authority, a server certificate for localhost and 127.0.0.1, and a client certificate. Needs openssl. */
export function makeCertificates(directory: string): Certificates {
  mkdirSync(directory, { recursive: true });
  const path = (name: string): string => join(directory, name);
  const issue = (name: string, ...options: string[]): void => {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', path(`${name}.key`)];
    const certificate = ['-x509', '-days', '2', '-subj', `/CN=${name}`, '-out', path(`${name}.pem`)];
    execFileSync('openssl', ['req', ...key, ...certificate, ...options], { stdio: 'pipe' });
    chmodSync(path(`${name}.key`), 0o644);
  };
  const signed = ['-CA', path('ca.pem'), '-CAkey', path('ca.key'), '-addext', 'basicConstraints=CA:FALSE'];
  issue('ca');
  issue('server', ...signed, '-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1');
  issue('client', ...signed);
  return {
    ca: path('ca.pem'),
    serverCert: path('server.pem'),
    serverKey: path('server.key'),
    clientCert: path('client.pem'),
    clientKey: path('client.key'),
  };
}
