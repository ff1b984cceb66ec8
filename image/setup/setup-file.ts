import { closest, distance } from 'fastest-levenshtein';
import * as values from './values.ts';

export const SETUP_FILE = 'edgebridge-setup.txt';
/** Stands in the file where a secret was. */
export const SAVED = '(saved on the box)';
export const MAX_SETUP_BYTES = 64 * 1024;

const READERS = {
  hostname: values.hostname,
  wifi_name: values.wifiName,
  wifi_password: values.wifiPassword,
  wifi_country: values.country,
  admin_key: values.adminKey,
  reset_admin_key: values.yesOrNo,
  ssh_key: values.sshKey,
  ethernet_address: values.interfaceAddress,
  wifi_address: values.interfaceAddress,
  router: values.router,
  dns: values.dnsServers,
  time_server: values.timeServer,
  time_zone: values.timeZone,
  // These are checked together, when the box joins.
  fleet_url: String,
  fleet_name: String,
  fleet_username: String,
  fleet_password: values.straighten,
  fleet_key: String,
  variable: values.variable,
};

export type Name = keyof typeof READERS;

const NAMES = Object.keys(READERS) as Name[];
export const SECRETS: Name[] = ['wifi_password', 'admin_key', 'fleet_password'];
/** In these, a # may be part of the value. */
const FREE_TEXT: Name[] = ['wifi_name', 'fleet_username', 'variable', ...SECRETS];
const ALIASES = new Map<string, Name>([
  ['host_name', 'hostname'],
  ['ssid', 'wifi_name'],
  ['wifi_ssid', 'wifi_name'],
  ['country', 'wifi_country'],
  ['gateway', 'router'],
  ['timezone', 'time_zone'],
]);
/** TextEdit curls quotes as they are typed. */
const QUOTED = /^(?:["“„](.*?)["”“]|['‘](.*?)['’])(?:\s+#.*)?$/s;
const LINE = /[^\r\n\u2028\u2029]*(?:\r\n|[\r\n\u2028\u2029]|$)/g;

export interface Mistake {
  file: string;
  line?: number;
  /** The setting that it concerns, where that can be told. */
  name?: Name;
  message: string;
}

export interface Entry {
  name: Name;
  line: number;
  /** Empty when nothing was typed. */
  value: string;
}

export interface SetupFile {
  /** With their line ends, so that joining them gives the file back. */
  lines: string[];
  entries: Entry[];
  mistakes: Mistake[];
}

export function parseSetupFile(bytes: Buffer): SetupFile {
  if (bytes.length > MAX_SETUP_BYTES) return unreadable(`is larger than ${MAX_SETUP_BYTES / 1024} KB`);
  const text = bytes.toString();
  if (text.startsWith('{\\rtf')) return unreadable('is rich text. In TextEdit, choose Format > Make Plain Text');
  if (text.includes('\0')) return unreadable('is UTF-16 or damaged. Save it as UTF-8');

  const file: SetupFile = { lines: text.match(LINE) ?? [], entries: [], mistakes: [] };
  for (const [index, line] of file.lines.entries()) readLine(file, line.trim(), index + 1);
  return file;
}

function unreadable(why: string): SetupFile {
  return { lines: [], entries: [], mistakes: [{ file: SETUP_FILE, message: `was not used, because it ${why}` }] };
}

function readLine(file: SetupFile, text: string, line: number): void {
  if (text === '' || text.startsWith('#')) return;
  const [, written = '', sign, rest = ''] = /^([\w -]*)\s*([=:]?)(.*)$/s.exec(text) ?? [];
  const spelled = spell(written);
  const name = sign ? (ALIASES.get(spelled) ?? NAMES.find((known) => known === spelled)) : undefined;
  if (!name) {
    file.mistakes.push(unknownLine(sign ? spelled : spell(written.split(' ')[0] ?? ''), line));
    return;
  }
  try {
    file.entries.push({ name, line, value: readValue(name, rest) });
  } catch (error) {
    if (!(error instanceof values.BadValue)) throw error;
    file.mistakes.push({ file: SETUP_FILE, line, name, message: `${name} ${error.message}` });
  }
}

function spell(written: string): string {
  return written.trim().toLowerCase().replace(/[ -]+/g, '_').replace('wi_fi', 'wifi');
}

function unknownLine(word: string, line: number): Mistake {
  const name = closest(word, NAMES) as Name;
  return distance(word, name) <= name.length / 3
    ? { file: SETUP_FILE, line, name, message: `is not a setting. Did you mean "${name} = ..."?` }
    : { file: SETUP_FILE, line, message: 'is not a setting. A line is "name = value", or starts with #' };
}

/** The value without its quotes, or the comment after it. */
function bareValue(name: Name, typed: string): string {
  const assignment = name === 'variable' && /^\s*(\w+)\s*=(.*)$/s.exec(typed);
  return assignment ? `${assignment[1]}=${unquoted(name, assignment[2] ?? '')}` : unquoted(name, typed);
}

function unquoted(name: Name, typed: string): string {
  const quoted = QUOTED.exec(typed.trim());
  if (quoted) return quoted[1] ?? quoted[2] ?? '';
  if (!FREE_TEXT.includes(name)) return typed.replace(/(^|\s)#.*/s, '').trim();
  const text = typed.replace(/\s#+(\s.*)?$/s, '').trim();
  // "Flat #4" is a name, but "home #upstairs" may be either.
  if (/\s#+[^\d#]/.test(text)) {
    throw new values.BadValue('has a # that may start a comment. Put the value in quotes, or a space after the #');
  }
  return text;
}

function readValue(name: Name, typed: string): string {
  const text = bareValue(name, typed);
  if (text.includes('\uFFFD')) throw new values.BadValue('has a letter that could not be read. Save the file as UTF-8');
  if (text === '' || (text === SAVED && SECRETS.includes(name))) return text;
  return READERS[name](text);
}

/** The file with these values typed in, except where it has something of its own. */
export function fillBlanks(file: SetupFile, offered: [Name, string][]): SetupFile {
  const typed = [...file.entries.filter(({ value }) => value !== ''), ...file.mistakes].map(({ name }) => name);
  if (typed.includes('wifi_name') || typed.includes('wifi_password')) typed.push('wifi_name', 'wifi_password');
  const lines = [...file.lines];
  const blanks = file.entries.filter(({ value }) => value === '');
  for (const [name, value] of offered.filter(([name]) => !typed.includes(name))) {
    // In quotes, so that spaces and quotes at its ends stay. A line break would start a setting of its own.
    const text = `${name} = "${value.replace(/[\r\n\u2028\u2029]/g, ' ')}"`;
    const blank = blanks.findIndex((entry) => entry.name === name);
    const [{ line = 0 } = {}] = blank < 0 ? [] : blanks.splice(blank, 1);
    if (line > 0) lines[line - 1] = (lines[line - 1] ?? '').replace(/.*/, () => text);
    else lines.push(`\r\n${text}`);
  }
  return parseSetupFile(Buffer.from(lines.join('')));
}

/** The file with new values on the given lines, and all else as it was. */
export function replaceValues(file: SetupFile, replacements: Entry[]): Buffer {
  const lines = [...file.lines];
  for (const { line, value } of replacements) {
    lines[line - 1] = (lines[line - 1] ?? '').replace(/([=:]).*/, (_, sign) => `${sign} ${value}`);
  }
  return Buffer.from(lines.join(''));
}
