import { isLoopback, parseAddress } from '../../src/core/address.ts';
import type { Status } from '../../src/features/admin/shapes.ts';
import { BOOT, type Box } from './box.ts';
import { networkAddresses } from './network.ts';
import { DATA_PARTITION, LOGIN_CODE, OUTCOME, type Outcome } from './outcome.ts';
import {
  asLoginScreen,
  asTextFile,
  type Facts,
  REPORT_FILE,
  renderMdnsRecords,
  renderReport,
  type Service,
} from './report.ts';
import { type Mistake, SETUP_FILE } from './setup-file.ts';
import { SYSTEM_STATE } from './update/record.ts';
import { wifiFault } from './wifi-fault.ts';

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

function readOutcome(box: Box): Outcome {
  if (box.exists(OUTCOME)) return JSON.parse(box.readText(OUTCOME));
  const mistakes = [{ file: 'The box', message: `did not finish applying ${SETUP_FILE}` }];
  return { hostname: box.run('hostname', []).output, dataPartition: box.readText(DATA_PARTITION), mistakes };
}

function gatherFacts(box: Box): Facts {
  const outcome = readOutcome(box);
  const addresses = networkAddresses(box);
  const status = box.gatewayStatus();
  const hasWifi = addresses.some(({ device, isRouted }) => device === 'wlan0' && isRouted);

  return {
    ...outcome,
    localName: mdnsName(box) ?? `${outcome.hostname}.local`,
    addresses,
    hasEthernet: box.exists('/sys/class/net/eth0'),
    wifiFault: outcome.wifi && !hasWifi ? wifiFault(box, outcome.wifi) : undefined,
    isRunning: status !== undefined,
    web: service(status?.https ? 'https' : 'http', status?.listeners.admin ?? status?.listeners.http),
    mqtt: service('mqtt', status?.listeners.mqtt),
    // The gateway's user owns this file, so nothing but a code is taken from it.
    loginCode: /^\w{4}(-\w{4}){2}$/.exec(box.readText(LOGIN_CODE))?.[0],
    system: box.exists(SYSTEM_STATE) ? JSON.parse(box.readText(SYSTEM_STATE)) : undefined,
    mistakes: [...outcome.mistakes, ...failedUnits(box), ...(status ? configMistakes(status) : startMistakes(box))],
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

function failedUnits(box: Box): Mistake[] {
  const { output } = box.run('systemctl', ['list-units', '--failed', '--plain', '--no-legend']);
  const units = output.match(/^\S+/gm);
  return units ? [{ file: 'The system', message: `could not start ${units.join(', ')}` }] : [];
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
