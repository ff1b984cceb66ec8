import { pbkdf2Sync } from 'node:crypto';
import { RUN } from './box.ts';
import type { Settings } from './settings.ts';
import { isInNetwork, isRawWifiKey, wifiSpellings } from './values.ts';

export interface SystemFile {
  path: string;
  text: string;
  mode: number;
}

/** The files, all in RAM, through which the settings reach the system's services. */
export function systemFiles(settings: Settings): SystemFile[] {
  const { ssh_key, time_server } = settings;
  const network = '/run/systemd/network';
  return [
    file(`${network}/20-ethernet.network.d/setup.conf`, networkLines(settings.ethernet_address, 100, settings)),
    file(`${network}/30-wifi.network.d/setup.conf`, networkLines(settings.wifi_address, 600, settings)),
    file(`${RUN}/wifi.conf`, wifiLines(settings), 0o600),
    file(`${RUN}/authorized_keys`, ssh_key ? [ssh_key] : []),
    file('/run/systemd/timesyncd.conf.d/setup.conf', time_server ? ['[Time]', `NTP=${time_server}`] : []),
  ].flat();
}

function file(path: string, lines: string[], mode = 0o644): SystemFile[] {
  return lines.length > 0 ? [{ path, text: `${lines.join('\n')}\n`, mode }] : [];
}

function networkLines(address: string | undefined, metric: number, { router, dns }: Settings): string[] {
  if (!address) return dns ? ['[Network]', `DNS=${dns}`] : [];
  const gateway = router && isInNetwork(router, address) ? router : undefined;
  const servers = dns ?? gateway;
  return [
    '[Network]',
    'DHCP=no',
    'LinkLocalAddressing=ipv6',
    `Address=${address}`,
    ...(servers ? [`DNS=${servers}`] : []),
    ...(gateway ? ['[Route]', `Gateway=${gateway}`, `Metric=${metric}`] : []),
  ];
}

// Names and passwords are written in hex, so no character in them means anything to wpa_supplicant.
function wifiLines({ wifi_name, wifi_password, wifi_country }: Settings): string[] {
  if (!wifi_name) return [];
  return [
    ...(wifi_country ? [`country=${wifi_country}`] : []),
    // The report asks it what is in range.
    'ctrl_interface=/run/wpa_supplicant',
    // Both ways of deriving a WPA3 key.
    'sae_pwe=2',
    ...wifiSpellings(wifi_name).flatMap((name) =>
      waysToJoin(name, wifi_password).flatMap((way) => ['network={', `ssid=${hex(name)}`, 'scan_ssid=1', ...way, '}']),
    ),
  ];
}

function waysToJoin(name: string, password: string | undefined): string[][] {
  if (!password) return [['key_mgmt=NONE']];
  const wpa2 = (key: string): string[] => [
    'key_mgmt=WPA-PSK WPA-PSK-SHA256',
    `psk=${key}`,
    'ieee80211w=1',
    'priority=1',
  ];
  if (isRawWifiKey(password)) return [wpa2(password)];
  // WPA2 comes first where a router offers both, since not every Pi's radio can do WPA3.
  return [
    wpa2(pbkdf2Sync(password, name, 4096, 32, 'sha1').toString('hex')),
    ['key_mgmt=SAE', `sae_password=${hex(password)}`, 'ieee80211w=2'],
  ];
}

function hex(text: string): string {
  return Buffer.from(text).toString('hex');
}
