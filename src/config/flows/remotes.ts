import { unescape as percentDecode } from 'node:querystring';
import * as z from 'zod';
import type { KeyPath } from '../../connectors/spec.ts';
import { TRANSPORTS } from '../../connectors/specs.ts';
import { choice } from '../../core/fields.ts';
import { isMapping, peek, type Reader, suggestion } from '../reader.ts';
import { escapePlaceholders } from '../secrets.ts';
import { implied, knownSettings, merged, only, type Setting, type Settings, settingsOf } from './settings.ts';
import { keysBesideFrom, keysOnRemote, REMOTE_TRANSPORTS, type RemoteTransport } from './transports.ts';

const MAX_REMOTES = 1000;
export const REMOTE_NAME = /^[\p{L}\p{N}_][\p{L}\p{N}_.-]{0,63}$/u;
const SCHEME = /^([a-z][a-z\d+]*):\/\//i;
const LOGIN = /^([^/]*\/\/)([^:@/]*)(?::(.*))?@([^@]*)$/s;
const SQS_HOST = /^https:\/\/(sqs[.-][\w.-]*|[\w.-]*queue\.)amazonaws\.com(\.cn)?\//i;

export const transportField = choice(...(Object.keys(REMOTE_TRANSPORTS) as [string, ...string[]]));
export const urlField = z.union([z.string().trim(), z.array(z.string().trim()).min(1)]);

export interface Remote {
  name: string;
  path: KeyPath;
  transport: string;
  kind: RemoteTransport;
  /** Its session's id, if the transport has sessions. */
  sessionId: string | undefined;
  settings: Settings;
  /** Its whole URL is a secret that was not read, so the transport is a guess, and no option can be judged. */
  guessed: boolean;
}

/** A remote with a mistake is undefined, so that flows which name it are not reported too. */
export type Remotes = ReadonlyMap<string, Remote | undefined>;

export function readRemotes(reader: Reader, gatewayId: string): Remotes {
  const section = peek(reader.source.value, 'remotes') ?? {};
  if (!isMapping(section) || Object.keys(section).length > MAX_REMOTES) {
    const example = 'expected names with their settings, such as central: { url: "mqtts://HOST" }';
    reader.source.report(['remotes'], isMapping(section) ? `at most ${MAX_REMOTES} remotes` : example);
    return new Map();
  }
  return new Map(Object.entries(section).map(([name, value]) => [name, readRemote(reader, name, value, gatewayId)]));
}

/** Undefined once the mistake has been reported. */
export function findRemote(reader: Reader, remotes: Remotes, { value, path }: Setting): Remote | undefined {
  const name = reader.parse(z.string(), value, path);
  if (name === undefined || remotes.has(name) || reader.hasUnread(path)) return remotes.get(name ?? '');
  // A URL is not quoted back, since it may hold a password.
  const message = name.includes('://')
    ? 'expected the name of a remote; put the URL under remotes, as NAME: { url: … }'
    : `there is no remote "${name}"${suggestion(name, [...remotes.keys()]) || '; add it under remotes'}`;
  reader.source.report(path, message);
  return undefined;
}

function readRemote(reader: Reader, name: string, value: unknown, gatewayId: string): Remote | undefined {
  const path = ['remotes', name];
  if (!REMOTE_NAME.test(name)) reader.source.report(path, 'a name is up to 64 letters, digits, - _ and .', 'key');
  const written = isMapping(value) ? settingsOf(value, path) : implied({ url: value ?? undefined }, path);
  const { value: url, path: urlPath = [...path, 'url'] } = written.get('url') ?? {};
  const urls = [reader.parse(urlField, url, urlPath) ?? []].flat();
  const [first] = urls;
  if (first === undefined) return undefined;

  const chosen = written.get('transport');
  const guessed = !chosen && !SCHEME.test(first) && reader.hasUnread(urlPath);
  const transport = chosen ? reader.parse(transportField, chosen.value, chosen.path) : transportOf(first, guessed);
  const kind = REMOTE_TRANSPORTS[transport ?? ''];
  if (!chosen && !kind) reader.source.report(urlPath, schemeProblem(first));
  if (!transport || !kind) return undefined;
  if (urls.length > 1 && transport !== 'mqtt') reader.source.report(urlPath, 'only an MQTT remote takes several URLs');

  const known = ['url', 'transport', ...keysOnRemote(transport).keys()];
  const own = guessed ? new Map() : knownSettings(reader, written, known, (key) => adviceOn(key, transport));
  const defaults: Record<string, unknown> = { ...kind.defaults };
  if (transport === 'mqtt' && !own.has('client_id'))
    Object.assign(defaults, { client_id: escapePlaceholders(`${gatewayId}-${name}`), client_id_suffix: 'gateway' });
  if (urls.length > 1) defaults.session_mode = 'ephemeral';
  const settings = merged(
    implied(defaults, path),
    implied(
      urls.length > 1 ? { broker_urls: urls.map(escapePlaceholders) } : splitUrl(first, transport, kind),
      urlPath,
    ),
    only(own, (key) => key !== 'url'),
  );
  const sessionId = TRANSPORTS.get(transport)?.session && name;
  return { name, path, transport, kind, sessionId, settings, guessed };
}

function transportOf(url: string, guessed: boolean): string | undefined {
  if (guessed) return 'mqtt';
  if (SQS_HOST.test(url)) return 'sqs';
  const scheme = SCHEME.exec(url)?.[1]?.toLowerCase() ?? '';
  return Object.entries(REMOTE_TRANSPORTS).find(([, { schemes }]) => schemes.includes(scheme))?.[0];
}

function schemeProblem(url: string): string {
  const scheme = SCHEME.exec(url)?.[1];
  if (scheme === undefined) return 'a URL starts with its scheme, as in mqtt://HOST:1883 or mqtts://HOST:8883';
  if (/^pulsar(\+ssl)?$/i.test(scheme))
    return "Pulsar is reached by WebSocket, on the broker's web port: write pulsar+ws://HOST:8080 or pulsar+wss://HOST:8443";
  const schemes = Object.values(REMOTE_TRANSPORTS).flatMap((kind) => kind.schemes);
  return `unknown scheme${suggestion(scheme, schemes) || `; expected one of ${schemes.join(', ')}`}`;
}

function adviceOn(key: string, transport: string): string | undefined {
  if (['host', 'port', 'address', 'broker_url', 'server'].includes(key)) return 'write the host and port in url';
  if (key === 'user' || key === 'pass')
    return `unknown key; did you mean "${key === 'user' ? 'username' : 'password'}"?`;
  const inFlow = ['topic', 'topics'].includes(key) || keysBesideFrom(transport).has(key);
  return inFlow ? 'this belongs in a flow, beside the name of the remote' : undefined;
}

/** The options that a URL stands for. */
function splitUrl(
  written: string,
  transport: string,
  { urlKey, splitsLogin }: RemoteTransport,
): Record<string, string> {
  const options: Record<string, string> = {};
  let url = written.replace(/^(?:pulsar|sqs)\+(?=ws|http)/i, '').replace(/^amqp10(?=s?:)/i, 'amqp');
  const login = splitsLogin && LOGIN.exec(url);
  if (login) {
    const [, scheme, username, password, rest] = login;
    url = `${scheme}${rest}`;
    if (username) options.username = percentDecode(username);
    if (password) options.password = percentDecode(password);
  }
  const database = transport === 'redis' && /\/(\d+)$/.exec(url);
  if (database) options.database = database[1] as string;
  options[urlKey] = database ? url.slice(0, database.index) : url;
  return Object.fromEntries(Object.entries(options).map(([key, text]) => [key, escapePlaceholders(text)]));
}
