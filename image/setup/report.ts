import { describeRelease, describeUpdate } from '../../src/features/updates/progress.ts';
import type { SystemState } from '../../src/features/updates/shapes.ts';
import type { NetworkAddress } from './network.ts';
import type { Outcome } from './outcome.ts';
import { type Mistake, SETUP_FILE } from './setup-file.ts';

export const REPORT_FILE = 'edgebridge-report.txt';

export interface Service {
  scheme: string;
  port: number;
}

/** Nothing here varies from one boot to the next, such as a time or a count, so the report is seldom written. */
export interface Facts extends Outcome {
  /** As mDNS gives it out, which is with a number added if another device has the name. */
  localName: string;
  addresses: NetworkAddress[];
  hasEthernet: boolean;
  wifiFault?: string;
  system?: SystemState;
  isRunning: boolean;
  /** Absent unless other machines can reach it. */
  web?: Service;
  mqtt?: Service;
  loginCode?: string;
}

const DATA_PARTITION: Record<string, string> = {
  'read-only': 'can no longer be written, so nothing new is stored. Replace the card',
  unusable: 'cannot be read. The box runs from memory with new keys, and stores nothing. Replace the card',
};

export function renderReport(facts: Facts): string {
  const { localName, addresses, web, mqtt, ssh, wifi, wifiFault, loginCode, system } = facts;
  const hosts = [localName, ...addresses.map(({ address }) => address)];
  const urls = ({ scheme, port }: Service): string[] => hosts.map((host) => `${scheme}://${host}:${port}`);
  const absent = facts.isRunning ? 'not open to the network: see bridge.yaml' : 'THE GATEWAY IS NOT RUNNING';
  const noAddress = `NONE: ${facts.hasEthernet ? 'is the cable plugged in?' : 'this board has no Ethernet, so it needs Wi-Fi'}`;
  const dataFault = DATA_PARTITION[facts.dataPartition];
  const mistakes = [...(dataFault ? [{ file: 'The data partition', message: dataFault }] : []), ...facts.mistakes];

  return [
    `edgebridge: ${facts.hostname}`,
    '',
    ...row('Console', web ? consoleUrls(web, hosts) : [absent]),
    ...(loginCode
      ? row('Login code', [`${loginCode}   (works once)`])
      : row('Login', [`with your admin key. Lost it? Set reset_admin_key = yes in ${SETUP_FILE}`])),
    ...row('MQTT', mqtt ? urls(mqtt) : [absent]),
    ...row('Addresses', addresses.length > 0 ? addresses.map(describeAddress) : [noAddress]),
    ...row('Wi-Fi', wifi ? `"${wifi.name}" ${wifiFault ? `NOT JOINED: ${wifiFault}` : 'joined'}`.split('\n') : ['off']),
    ...row('SSH', ssh ? [`ssh admin@${localName}`, `host key ${ssh}`] : ['off']),
    ...row('System', system ? describeSystem(system) : []),
    '',
    ...(mistakes.length > 0 ? ['MISTAKES', ...mistakes.map(describeMistake)] : ['No mistakes found.']),
    '',
  ].join('\n');
}

function row(label: string, values: string[]): string[] {
  return values.map((value, index) => (index === 0 ? label : '').padEnd(12) + value);
}

/** The gateway sends a browser on from port 80. */
function consoleUrls({ scheme, port }: Service, hosts: string[]): string[] {
  return hosts.map((host, index) =>
    index === 0 && scheme === 'http' ? `http://${host}` : `${scheme}://${host}:${port}`,
  );
}

function describeAddress({ device, address, isRouted }: NetworkAddress): string {
  return `${address} on ${device}${isRouted ? '' : ' (no router answered)'}`;
}

function describeSystem({ running: { name, release }, update }: SystemState): string[] {
  return [
    `${release && describeRelease(release)} in slot ${name}`,
    ...(update?.stage === 'rolled_back' ? describeUpdate(update).split('\n') : []),
  ];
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
