// Each reader takes what was typed after an = sign and returns it in its plain form.
// A complaint never quotes the text, since any line may hold a secret.

import { BlockList, isIP, isIPv4 } from 'node:net';
import { isUsableKey } from '../../src/app/keys.ts';
import { variableProblem } from '../../src/core/variables.ts';

export class BadValue extends Error {}

const SSH_KEY = /^((?:ssh|ecdsa|sk)-[\w@.-]+)\s+([A-Za-z0-9+/]+=*)(?:\s|$)/;

function demand(condition: unknown, complaint: string): asserts condition {
  if (!condition) throw new BadValue(complaint);
}

/** Undoes what TextEdit does to quotes, and what copying from a web page does to spaces. */
export function straighten(text: string): string {
  return text.replace(/[‘’]/g, "'").replace(/[“”„]/g, '"').replaceAll('\u00a0', ' ');
}

export function hostname(text: string): string {
  const name = text.toLowerCase().replace(/\.local\.?$/, '');
  demand(
    /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(name) && name !== 'localhost',
    'must be up to 63 letters, digits and hyphens, such as garden-shed',
  );
  return name;
}

export function wifiName(text: string): string {
  demand(Buffer.byteLength(text) <= 32, 'is longer than the 32 bytes that a Wi-Fi name can have');
  return text;
}

export function isRawWifiKey(password: string): boolean {
  return /^[0-9a-f]{64}$/i.test(password);
}

/** A curled quote may be the editor's doing, or really be in the name, as in an iPhone's hotspot. */
export function wifiSpellings(name: string): string[] {
  return [...new Set([name, straighten(name), name.normalize()])];
}

/** Routers and phones take letters such as ü as UTF-8, in their composed form. */
export function wifiPassword(typed: string): string {
  const text = straighten(typed).normalize();
  demand(!/[–—…]/.test(text), 'has a long dash or an ellipsis. If your editor made it, turn off smart dashes');
  demand(!/[\p{Cc}\p{Cf}]/u.test(text), 'has a character that cannot be seen. Type it again, rather than pasting it');
  const bytes = Buffer.byteLength(text);
  demand((bytes >= 8 && bytes <= 63) || isRawWifiKey(text), 'must have 8 to 63 characters, where ü counts as two');
  return text;
}

/** Not an abbreviation, which may mean several zones, or one with no summer time. */
export function timeZone(text: string): string {
  const name = text.replace(/\s*\/\s*/g, '/').replaceAll(' ', '_');
  demand(
    /^(utc|[a-z]+(\/[\w+-]+)+)$/i.test(name) && isKnownZone(name),
    'must be a zone such as Europe/Berlin or America/New_York',
  );
  return name;
}

function isKnownZone(timeZone: string): boolean {
  try {
    new Intl.DateTimeFormat('en', { timeZone });
    return true;
  } catch {
    return false;
  }
}

export function country(text: string): string {
  // The locale turns UK into GB.
  const code = /^[a-z]{2}$/i.test(text) ? new Intl.Locale('und', { region: text }).region : undefined;
  demand(
    code && new Intl.DisplayNames('en', { type: 'region', fallback: 'none' }).of(code),
    'must be the two letters of a country, such as US, GB or DE',
  );
  return code;
}

export function adminKey(typed: string): string {
  const text = straighten(typed);
  demand(
    /^[ -~]*$/.test(text),
    'has a character that is not plain ASCII. If your editor changed a dash, turn off smart dashes',
  );
  demand(isUsableKey(text), 'needs 16 characters or more and no spaces, and cannot be a "change-me" placeholder');
  return text;
}

export function yesOrNo(text: string): 'yes' | 'no' {
  if (/^(y|yes|true|on|1)$/i.test(text)) return 'yes';
  demand(/^(n|no|false|off|0)$/i.test(text), 'must be yes or no');
  return 'no';
}

export function sshKey(text: string): string {
  demand(!text.includes('PRIVATE KEY'), 'is a private key. Remove it, and paste the file whose name ends in .pub');
  const [, type, encoded = ''] = SSH_KEY.exec(text) ?? [];
  demand(type, 'must be one line that starts like "ssh-ed25519 AAAA"');
  const parts = lengthPrefixedParts(Buffer.from(encoded, 'base64'));
  demand(
    parts.length >= (type === 'ssh-ed25519' ? 2 : 3) && parts[0]?.toString() === type,
    'is cut short or damaged. Paste the whole key on one line',
  );
  return `${type} ${encoded}`;
}

/** Empty unless the parts fill the buffer exactly. */
function lengthPrefixedParts(blob: Buffer): Buffer[] {
  const parts: Buffer[] = [];
  let offset = 0;
  while (offset + 4 <= blob.length) {
    const end = offset + 4 + blob.readUInt32BE(offset);
    parts.push(blob.subarray(offset + 4, end));
    offset = end;
  }
  return offset === blob.length ? parts : [];
}

export function interfaceAddress(text: string): string {
  const [, address = '', prefix] = /^([\d.]+)\s*\/\s*([1-9]|[12]\d|30)$/.exec(text) ?? [];
  demand(isIPv4(address), 'must be an address with the size of its network, such as 192.168.1.50/24');
  const hosts = 2 ** (32 - Number(prefix));
  const host = address.split('.').reduce((sum, part) => sum * 256 + Number(part), 0) % hosts;
  demand(host > 0 && host < hosts - 1, 'is the first or last address of its network, which no device can have');
  return `${address}/${prefix}`;
}

export function isInNetwork(address: string, network: string): boolean {
  const [base = '', prefix] = network.split('/');
  const list = new BlockList();
  list.addSubnet(base, Number(prefix));
  return list.check(address);
}

export function router(text: string): string {
  demand(isIPv4(text), 'must be an address, such as 192.168.1.1');
  return text;
}

export function dnsServers(text: string): string {
  const servers = text.split(/[\s,;]+/).filter(Boolean);
  demand(servers.length > 0 && servers.every(isIP), 'must be one or more addresses, such as 192.168.1.1');
  return servers.join(' ');
}

export function timeServer(text: string): string {
  demand(isIP(text) || /^[a-z0-9][a-z0-9.-]{0,252}$/i.test(text), 'must be one name or address');
  return text;
}

export function splitVariable(text: string): [name: string, value: string] {
  const at = text.indexOf('=');
  return [text.slice(0, at), text.slice(at + 1)];
}

export function variable(text: string): string {
  demand(text.includes('='), 'must be a name and a value, such as ROOM=cellar');
  const problem = variableProblem(...splitVariable(text));
  demand(!problem, `was not used: ${problem}`);
  return text;
}
