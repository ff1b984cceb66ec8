import { isIP } from 'node:net';
import { resolve } from 'node:path';
import type { PeerCertificate } from 'node:tls';
import { OperatorError } from '../core/errors.ts';
import { checkCertificates } from '../platform/certificates.ts';
import { readConfiguredFile } from '../platform/configured-file.ts';
import type { Credentials } from './credentials.ts';
import type { KeyPath, Report } from './spec.ts';
import type { TlsConfig } from './tls-schema.ts';

const UNPAIRED = 'a client certificate and its key must be given together';

/** Options for `tls.connect`, and for every driver that passes them on to it. */
export interface TlsOptions {
  ca: string | undefined;
  cert: string | undefined;
  key: string | undefined;
  rejectUnauthorized: boolean;
  ALPNProtocols?: string[];
  checkServerIdentity?(host: string, certificate: PeerCertificate): Error | undefined;
}

/** As OpenSSL-based clients do, it takes the common name of a certificate that lists no names, even for an address. */
async function lenientIdentityCheck(): Promise<NonNullable<TlsOptions['checkServerIdentity']>> {
  const { checkServerIdentity } = await import('node:tls');
  return (host, certificate) =>
    isIP(host) && !certificate.subjectaltname && certificate.subject?.CN === host
      ? undefined
      : checkServerIdentity(host, certificate);
}

/** Reads and checks the material of a `tls` block. What the block leaves out comes from the credentials file. */
export async function loadTls(tls: TlsConfig, configDir: string, stored: Credentials = {}): Promise<TlsOptions> {
  const material = async (part: 'ca_cert' | 'cert' | 'key'): Promise<string | undefined> => {
    const file = tls[`${part}_file`];
    return file ? readConfiguredFile(`tls.${part}_file`, resolve(configDir, file)) : tls[`${part}_pem`];
  };
  const options: TlsOptions = {
    ca: (await material('ca_cert')) ?? stored.ca,
    cert: (await material('cert')) ?? stored.cert,
    key: (await material('key')) ?? stored.key,
    rejectUnauthorized: !(tls.insecure_skip_verify || stored.insecure),
  };
  if ((options.cert === undefined) !== (options.key === undefined)) {
    throw new OperatorError(`tls: ${UNPAIRED}`);
  }
  const nameOf = (part: 'ca_cert' | 'cert' | 'key', inCredentials: string): string => {
    const key = ([`${part}_file`, `${part}_pem`] as const).find((name) => tls[name]);
    return key ? `tls.${key}` : `${inCredentials} of credentials_uri`;
  };
  await checkCertificates(options, {
    ca: nameOf('ca_cert', 'CAPEMs'),
    cert: nameOf('cert', 'CertPEM'),
    key: nameOf('key', 'KeyPEM'),
  });
  if (tls.alpn) options.ALPNProtocols = [tls.alpn].flat();
  if (options.ca) options.checkServerIdentity = await lenientIdentityCheck();
  return options;
}

/** The name to ask a server for by SNI, which `tls.connect` leaves out unless told, and which may not be an address. */
export function serverName(host: string): string | undefined {
  return isIP(host) ? undefined : host;
}

/** Whether the block, or a credentials file, expects TLS, so that connecting without it would be a silent downgrade. */
export function expectsTls(tls: TlsConfig, stored: Credentials = {}): boolean {
  return [...Object.values(tls), stored.ca, stored.cert].some(Boolean);
}

/** What `loadTls` would refuse, where the file alone shows it: a credentials file may hold the other half of a pair. */
export function checkTls(tls: TlsConfig, credentialsUri: string | undefined, report: Report, parent: KeyPath): void {
  const unpaired = !(tls.cert_file ?? tls.cert_pem) !== !(tls.key_file ?? tls.key_pem);
  if (unpaired && credentialsUri === undefined) report([...parent, 'tls'], UNPAIRED);
}
