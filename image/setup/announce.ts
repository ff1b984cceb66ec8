import { isLoopback, parseAddress } from '../../src/core/address.ts';
import type { Status } from '../../src/features/admin/shapes.ts';
import { LOGIN_CODE, OUTCOME, type Outcome } from './apply.ts';
import { BOOT, type Box } from './box.ts';
import {
  asLoginScreen,
  asTextFile,
  type Facts,
  REPORT_FILE,
  renderMdnsRecords,
  renderReport,
  type Service,
  type WifiState,
} from './report.ts';
import type { Mistake } from './setup-file.ts';

const MDNS_RECORDS = '/etc/avahi/services/edgebridge.service';

/**
 * Tells mDNS, the screen and the boot partition how to reach the box. Each is written only if it would change.
 * Returns whether the gateway answered.
 */
export function announce(box: Box): boolean {
  const facts = gatherFacts(box);
  const report = renderReport(facts);

  const records = renderMdnsRecords(facts);
  if ((records?.trim() ?? '') !== box.readText(MDNS_RECORDS)) {
    if (records) box.save(MDNS_RECORDS, records, 0o644);
    else box.remove(MDNS_RECORDS);
    box.run('systemctl', ['reload', 'avahi-daemon.service']);
  }

  if (box.save('/run/issue.d/edgebridge.issue', asLoginScreen(report), 0o600)) box.run('agetty', ['--reload']);

  const text = asTextFile(report);
  if (!box.read(`${BOOT}/${REPORT_FILE}`)?.equals(text)) box.overwriteOnBoot(REPORT_FILE, text);
  return facts.isRunning;
}

function gatherFacts(box: Box): Facts {
  const outcome: Outcome = JSON.parse(box.readText(OUTCOME));
  const addresses = [...box.run('ip', ['-4', '-oneline', 'address']).output.matchAll(/^\d+: (\S+)\s+inet ([\d.]+)/gm)]
    .map(([, device = '', address = '']) => ({ device, address }))
    .filter(({ address }) => !isLoopback(address));
  const reply = box.run('edgebridge', ['status', '--json']);
  const status: Status | undefined = reply.output.startsWith('{') ? JSON.parse(reply.output) : undefined;

  return {
    ...outcome,
    localName: mdnsName(box) ?? `${outcome.hostname}.local`,
    addresses,
    wifi: outcome.wifiName ? wifiState(box, addresses) : undefined,
    isRunning: status !== undefined,
    web: service(status?.https ? 'https' : 'http', status?.listeners.http),
    mqtt: service('mqtt', status?.listeners.mqtt),
    // The gateway's user owns this file, so nothing but a code is taken from it.
    loginCode: /^\w{4}(-\w{4}){2}$/.exec(box.readText(LOGIN_CODE))?.[0],
    mistakes: [...outcome.mistakes, ...(status ? configMistakes(status) : startMistakes(box))],
  };
}

function mdnsName(box: Box): string | undefined {
  const call = ['call', 'org.freedesktop.Avahi', '/', 'org.freedesktop.Avahi.Server', 'GetHostNameFqdn'];
  return /"(.+)"/.exec(box.run('busctl', call).output)?.[1];
}

function service(scheme: string, listener: string | undefined): Service | undefined {
  const address = parseAddress(listener ?? '');
  return address && !isLoopback(address.host) ? { scheme, port: address.port } : undefined;
}

function wifiState(box: Box, addresses: Facts['addresses']): WifiState {
  if (!box.exists('/sys/class/net/wlan0')) return 'no_radio';
  if (addresses.some(({ device, address }) => device === 'wlan0' && !address.startsWith('169.254.'))) return 'joined';
  const log = box.run('journalctl', ['--boot', '--unit=edgebridge-wifi', '--output=cat', '--lines=200']).output;
  const lastEvent = log.match(/CTRL-EVENT-CONNECTED|reason=WRONG_KEY|reason=AUTH_FAILED/g)?.at(-1);
  if (!lastEvent) return 'not_found';
  return lastEvent === 'CTRL-EVENT-CONNECTED' ? 'no_address' : 'wrong_password';
}

/** The gateway logs in JSON, and says in plain text why it gives up. */
function startMistakes(box: Box): Mistake[] {
  const log = box.run('journalctl', ['--boot', '--identifier=edgebridge', '--output=cat', '--lines=20']).output;
  const causes = new Set(
    log
      .split('\n')
      .filter((line) => line !== '' && !line.startsWith('{'))
      .sort(),
  );
  if (causes.size === 0) return [];
  return [{ file: 'The gateway', message: ['did not start:', ...causes].join('\n') }];
}

function configMistakes(status: Status): Mistake[] {
  const refusal = status.config.refusal;
  if (!refusal) return [];
  const problems = refusal.problems.map(({ line, message }) => (line ? `line ${line}: ${message}` : message));
  const causes = problems.length > 0 ? problems : [refusal.error];
  return [{ file: 'bridge.yaml', message: ['was refused, and the last good one runs:', ...causes].join('\n') }];
}
