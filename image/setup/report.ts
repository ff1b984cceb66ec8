import type { Outcome } from './apply.ts';
import { type Mistake, SETUP_FILE } from './setup-file.ts';

export const REPORT_FILE = 'edgebridge-report.txt';

export type WifiState = 'joined' | 'no_radio' | 'wrong_password' | 'no_address' | 'not_found';

export interface Service {
  scheme: string;
  port: number;
}

/** Nothing here varies from one boot to the next, such as a time or a count, so the report is seldom written. */
export interface Facts extends Outcome {
  /** As mDNS gives it out, which is with a number added if another device has the name. */
  localName: string;
  addresses: { device: string; address: string }[];
  wifi?: WifiState;
  isRunning: boolean;
  /** Absent unless other machines can reach it. */
  web?: Service;
  mqtt?: Service;
  loginCode?: string;
}

const WIFI: Record<WifiState, string> = {
  joined: 'joined',
  no_radio: 'NOT JOINED: this board has no Wi-Fi radio that works',
  wrong_password: 'NOT JOINED: the password was refused',
  no_address: 'NOT JOINED: the password was accepted, but the router gave no address',
  not_found:
    'NOT JOINED: no such network answered. Check its spelling and wifi_country. A Pi 3 B or Zero 2 W needs 2.4 GHz',
};

const DATA_PARTITION: Record<string, string> = {
  'read-only': 'can no longer be written, so nothing new is stored. Replace the card',
  unusable: 'cannot be read. The box runs from memory with new keys, and stores nothing. Replace the card',
};

export function renderReport(facts: Facts): string {
  const { localName, addresses, web, mqtt, ssh, wifi, loginCode } = facts;
  const hosts = [localName, ...addresses.map(({ address }) => address)];
  const urls = ({ scheme, port }: Service): string[] => hosts.map((host) => `${scheme}://${host}:${port}`);
  const absent = facts.isRunning ? 'not open to the network: see bridge.yaml' : 'THE GATEWAY IS NOT RUNNING';
  const dataFault = DATA_PARTITION[facts.dataPartition];
  const mistakes = [...(dataFault ? [{ file: 'The data partition', message: dataFault }] : []), ...facts.mistakes];

  return [
    `edgebridge: ${facts.hostname}`,
    '',
    ...row('Console', web ? urls(web) : [absent]),
    ...(loginCode
      ? row('Login code', [`${loginCode}   (works once)`])
      : row('Login', [`with your admin key. Lost it? Set reset_admin_key = yes in ${SETUP_FILE}`])),
    ...row('MQTT', mqtt ? urls(mqtt) : [absent]),
    ...row('Addresses', addresses.length > 0 ? addresses.map(describeAddress) : ['NONE: is the cable plugged in?']),
    ...row('Wi-Fi', [wifi ? `"${facts.wifiName}" ${WIFI[wifi]}` : 'off']),
    ...row('SSH', ssh ? [`ssh admin@${localName}`, `host key ${ssh}`] : ['off']),
    '',
    ...(mistakes.length > 0 ? ['MISTAKES', ...mistakes.map(describeMistake)] : ['No mistakes found.']),
    '',
  ].join('\n');
}

function row(label: string, values: string[]): string[] {
  return values.map((value, index) => (index === 0 ? label : '').padEnd(12) + value);
}

function describeAddress({ device, address }: Facts['addresses'][number]): string {
  return `${address} on ${device}${address.startsWith('169.254.') ? ' (no router answered)' : ''}`;
}

function describeMistake({ file, line, message }: Mistake): string {
  return `- ${file}${line ? `, line ${line}:` : ''} ${message.replaceAll('\n', '\n    ')}`;
}

/** For every Notepad: marked as UTF-8, with Windows line ends. */
export function asTextFile(report: string): Buffer {
  return Buffer.from(`\uFEFF${report.replaceAll('\n', '\r\n')}`);
}

/** agetty reads a backslash as a command, and the terminal does the same with control characters. */
export function asLoginScreen(report: string): string {
  return `${report.replaceAll('\\', '\\\\').replace(/[^\n\P{Cc}]/gu, '?')}\n`;
}

export function renderMdnsRecords({ web, mqtt }: Facts): string | undefined {
  const records = [web, mqtt]
    .filter((service) => service !== undefined)
    .map(({ scheme, port }) => `  <service><type>_${scheme}._tcp</type><port>${port}</port></service>`);
  if (records.length === 0) return undefined;
  return [
    '<?xml version="1.0" standalone="no"?>',
    '<service-group>',
    '  <name replace-wildcards="yes">%h</name>',
    ...records,
    '</service-group>',
    '',
  ].join('\n');
}
