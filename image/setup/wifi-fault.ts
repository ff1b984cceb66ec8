// Why Wi-Fi has not joined, from the kernel's log, what the radio can see, and what the router answered.
import { distance } from 'fastest-levenshtein';
import { BOOT, type Box } from './box.ts';
import { SETUP_FILE } from './setup-file.ts';
import { wifiSpellings } from './values.ts';

export interface WifiWish {
  name: string;
  /** Raspberry Pi Imager stores a hash of the password, which WPA3 cannot use. */
  secret: 'none' | 'password' | 'hash';
}

interface Network {
  name: string;
  dbm: number;
  /** As in `[WPA2-PSK+SAE-CCMP][ESS]`. */
  flags: string;
}

const WEAK_DBM = -80;
const ZERO_2_FILES = ['bin', 'txt', 'clm_blob'].map((ending) => `brcmfmac43436-sdio.${ending}`);
const ZERO_2_SOURCE = 'github.com/RPi-Distro/firmware-nonfree, folder debian/config/brcm80211/brcm';
const EVENTS =
  /CTRL-EVENT-(CONNECTED|(ASSOC|AUTH)-REJECT.*)|reason=(WRONG_KEY|AUTH_FAILED)|Authentication with .* timed out/g;

function radioFault(box: Box): string {
  const log = box.journal('--dmesg', '--grep=brcmf');
  if (log.some((line) => line.includes('brcmfmac43430b0-sdio'))) {
    const missing = ZERO_2_FILES.filter((name) => !box.exists(`${BOOT}/${name}`));
    return missing.length > 0
      ? `this Zero 2 W's radio needs files that Debian does not have. Copy these next to ${SETUP_FILE}:\n` +
          `${missing.join(', ')}\nThey are at ${ZERO_2_SOURCE}`
      : `the radio did not start with the ${ZERO_2_FILES[0]} on this drive. Download the raw files again from\n${ZERO_2_SOURCE}`;
  }
  if (log.length === 0) return 'this board has no Wi-Fi radio';
  return `the radio did not start. The kernel said: ${log.at(-1)?.replace(/^.*? kernel: /, '')}`;
}

function networksInRange(box: Box): Network[] {
  const rows = box.run('wpa_cli', ['-i', 'wlan0', 'scan_results']).output.split('\n').slice(1);
  return rows
    .map((row) => row.split('\t'))
    .map(([, , dbm, flags = '', escaped = '']) => {
      const bytes = escaped.replace(
        /\\x(..)|\\(.)/g,
        (_, hex, plain) => plain ?? String.fromCharCode(Number(`0x${hex}`)),
      );
      return { name: Buffer.from(bytes, 'latin1').toString(), dbm: Number(dbm), flags };
    })
    .sort((a, b) => b.dbm - a.dbm);
}

function securityMismatch(box: Box, flags: string, secret: WifiWish['secret']): string | undefined {
  const takesPassword = /PSK|SAE/.test(flags);
  if (!takesPassword && /EAP|WEP/.test(flags)) return 'it uses WEP or enterprise logins, which the box cannot';
  if (!takesPassword) return secret === 'none' ? undefined : 'it is an open network. Leave wifi_password empty';
  if (secret === 'none') return 'it needs a wifi_password';
  if (flags.includes('PSK')) return undefined;
  if (!box.run('wpa_cli', ['-i', 'wlan0', 'get_capability', 'key_mgmt']).output.includes('SAE')) {
    return "it takes WPA3 only, which this board's radio cannot do here. Set the router to WPA2/WPA3";
  }
  if (secret !== 'hash') return undefined;
  return `it takes WPA3 only, which cannot use the hashed key that Imager stores. Type the password into ${SETUP_FILE}`;
}

function notFound(name: string, networks: Network[]): string {
  const wanted = name.toLowerCase();
  const similar = networks.find((network) => {
    const seen = network.name.toLowerCase();
    return seen !== '' && (distance(seen, wanted) <= wanted.length / 4 || seen.startsWith(`${wanted} #`));
  });
  if (similar) return `no such network is in range, but "${similar.name}" is`;
  return 'no such network is in range. Check its spelling and wifi_country. A Pi 3 B or Zero 2 W needs 2.4 GHz';
}

export function wifiFault(box: Box, { name, secret }: WifiWish): string {
  if (!box.exists('/sys/class/net/wlan0')) return radioFault(box);
  const networks = networksInRange(box);
  const own = networks.filter((network) => wifiSpellings(name).includes(network.name));
  const events: string[] = box.journal('--unit=edgebridge-wifi', '--lines=200').join('\n').match(EVENTS) ?? [];
  if (box.run('wpa_cli', ['-i', 'wlan0', 'status']).output.includes('wpa_state=COMPLETED')) {
    return 'the box is connected, but the router gave no address';
  }

  const mismatch = own.length > 0 && securityMismatch(box, own.map(({ flags }) => flags).join(), secret);
  if (mismatch) return mismatch;
  const failures = events.slice(events.lastIndexOf('CTRL-EVENT-CONNECTED') + 1);
  if (failures.some((event) => event.startsWith('reason='))) return 'the password was refused';
  if (own.length === 0 && failures.length === 0) return notFound(name, networks);
  if (own[0] && own[0].dbm < WEAK_DBM) return 'its signal is too weak. Move the box nearer to the router';
  const status = /status_code=(\d+)/.exec(failures.join())?.[1];
  return (
    `the router is in range, but did not let the box in${status ? ` (status ${status})` : ''}. ` +
    'Check the password, and any list of allowed devices on the router'
  );
}
