// Files in the shapes that Raspberry Pi Imager's source produces.

import { pbkdf2Sync } from 'node:crypto';
import { stringify } from 'yaml';

/** All that it may add to cmdline.txt. */
export const IMAGER_COMMAND_LINE = [
  'cfg80211.ieee80211_regdom=GB ds=nocloud;i=rpi-imager-1',
  'systemd.run=/boot/firstrun.sh systemd.run_success_action=reboot systemd.unit=kernel-command-line.target',
].join(' ');

/** Imager never writes the password itself. */
export const wifiKey = (name: string, password: string) => pbkdf2Sync(password, name, 4096, 32, 'sha1').toString('hex');

export function userData(hostname: string, keys: string[], version: 1 | 2 = 2) {
  const user = { name: 'pat', shell: '/bin/bash', passwd: '$y$hashed-secret', ssh_authorized_keys: keys };
  const account = version === 1 ? { users: [user] } : { user };
  return `#cloud-config\nhostname: ${hostname}\n${stringify({ packages: ['avahi-daemon'], timezone: 'Asia/Kolkata', ...account })}`;
}

export function networkConfig(name: string, key: string | undefined, version: 1 | 2 = 2) {
  const network = key ? { password: key } : { auth: { 'key-management': 'none' } };
  const wlan0 = { dhcp4: true, 'access-points': { NAME: network } };
  if (version === 1)
    return stringify({ version: 2, wifis: { renderer: 'networkd', wlan0 } }).replace('NAME', `"${name}"`);
  const bytes = encodeURIComponent(name).replaceAll('%', '\\x');
  const wifis = { wlan0: { ...wlan0, 'regulatory-domain': 'GB' } };
  return stringify({ network: { version: 2, wifis } }).replace('NAME', `"${bytes}"`);
}
