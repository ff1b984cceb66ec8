import { resolve } from 'node:path';
import { OperatorError } from '../core/errors.ts';
import { readConfiguredFile } from '../platform/configured-file.ts';

export interface Credentials {
  username?: string | undefined;
  password?: string | undefined;
  /** PEM text. */
  ca?: string | undefined;
  cert?: string | undefined;
  key?: string | undefined;
  insecure?: boolean | undefined;
}

/** Go, which writes these files, matches JSON keys in any letter case. */
function member(object: unknown, name: string): unknown {
  return Object.entries(object ?? {}).find(([key]) => key.toLowerCase() === name.toLowerCase())?.[1];
}

export function credentialsPath(uri: string, configDir: string): string {
  const name = uri.replace('file://', '');
  return resolve(configDir, 'credentials', name.endsWith('.json') ? name : `${name}.json`);
}

/** Reads a `credentials_uri`, in GoBridge's file format. No URI gives no credentials. */
export async function readCredentials(uri: string | undefined, configDir: string): Promise<Credentials> {
  if (uri === undefined) return {};
  const path = credentialsPath(uri, configDir);
  const fail = (problem: string): never => {
    throw new OperatorError(`credentials_uri: ${path} ${problem}`);
  };
  const source = await readConfiguredFile('credentials_uri', path);
  let document: unknown;
  try {
    document = JSON.parse(source);
  } catch {
    // The parser's own message quotes the file.
    fail('is not valid JSON');
  }
  const text = (key: string, value: unknown): string | undefined =>
    typeof (value ?? '') === 'string' ? (value as string) || undefined : fail(`has a ${key} that is not a string`);
  const login = member(member(document, 'credentials'), 'Password');
  const tls = member(member(document, 'credentials'), 'TLS');
  const authorities = [member(tls, 'CAPEMs') ?? []].flat().map((pem) => text('CAPEMs entry', pem));
  const credentials: Credentials = {
    username: text('Username', member(login, 'Username')),
    password: text('Password', member(login, 'Password')),
    ca: authorities.join('\n') || undefined,
    cert: text('CertPEM', member(tls, 'CertPEM')),
    key: text('KeyPEM', member(tls, 'KeyPEM')),
    insecure: member(tls, 'InsecureSkipVerify') === true,
  };
  if (!Object.values(credentials).some(Boolean)) {
    fail('holds no credentials: expected {"credentials": {"Password": {"Username": …, "Password": …}, "TLS": {…}}}');
  }
  return credentials;
}
