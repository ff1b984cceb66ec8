import { expect, test } from 'vitest';
import { filledIn, folderBox, SETUP } from './folder-box.ts';

const WPA2 = '[WPA2-PSK-CCMP][ESS]';
const WPA3 = '[WPA2-SAE-CCMP][ESS]';
const WRONG_KEY = 'wlan0: CTRL-EVENT-SSID-TEMP-DISABLED id=0 reason=WRONG_KEY';
const REJECTED = 'wlan0: CTRL-EVENT-ASSOC-REJECT bssid=00:00:00:00:00:00 status_code=16';

interface Scene {
  password?: string;
  flags?: string;
  name?: string;
  dbm?: number;
  log?: string;
  state?: string;
  radio?: string;
}

function boxWanting(password = 'wifi-secret-1') {
  const card = folderBox();
  card.write(SETUP, filledIn({ wifi_name: 'Café', wifi_password: password }));
  return card;
}

test.each<[string, Scene]>([
  ['no such network is in range. Check', {}],
  ['no such network is in range, but "CAFé" is', { flags: WPA2, name: 'CAF\\xc3\\xa9' }],
  ['the password was refused', { flags: WPA2, log: `${WRONG_KEY}\n${REJECTED}` }],
  ['the box is connected, but the router gave no address', { flags: WPA2, log: WRONG_KEY, state: 'COMPLETED' }],
  ['no such network is in range. Check', { log: `${WRONG_KEY}\nwlan0: CTRL-EVENT-CONNECTED - Connection completed` }],
  ['the router is in range, but did not let the box in (status 16)', { flags: '[WPA2-PSK+SAE-CCMP]', log: REJECTED }],
  ['the router is in range, but did not let the box in (status 16)', { log: REJECTED }],
  ['its signal is too weak', { flags: WPA2, dbm: -88, log: REJECTED }],
  ['it takes WPA3 only, which cannot use the hashed key', { flags: WPA3, password: 'ab'.repeat(32) }],
  ["it takes WPA3 only, which this board's radio cannot", { flags: WPA3, radio: 'WPA-PSK' }],
  ['it uses WEP or enterprise logins', { flags: '[WPA2-EAP-CCMP][ESS]' }],
  ['it is an open network', { flags: '[ESS]' }],
  ['it needs a wifi_password', { flags: WPA2, password: '' }],
])('the report says "%s" (%#)', (cause, scene) => {
  const { flags, name = 'Caf\\xc3\\xa9', dbm = -50, log = '', state = 'SCANNING', radio = 'WPA-PSK SAE' } = scene;
  const { write, boot, outputs } = boxWanting(scene.password);
  write('/sys/class/net/wlan0', '');
  const own = flags ? `\n02:00:00:00:00:01\t2412\t${dbm}\t${flags}\t${name}` : '';
  Object.assign(outputs, {
    'wpa_cli -i wlan0 scan_results': `bssid / frequency / signal level / flags / ssid\n02:00:00:00:00:02\t2412\t-40\t${WPA2}\tnext door${own}`,
    'wpa_cli -i wlan0 status': `wpa_state=${state}`,
    'wpa_cli -i wlan0 get_capability': radio,
    'journalctl --unit=edgebridge-wifi': log,
  });
  expect(boot()).toContain(`"Café" NOT JOINED: ${cause}`);
});

test('a board with no radio is told from one whose radio did not start', () => {
  const { boot, outputs } = boxWanting();
  expect(boot()).toContain('this board has no Wi-Fi radio');
  outputs['journalctl --dmesg'] = '2030-01-01T00:00:00+00:00 kernel: brcmfmac: brcmf_sdio_htclk: HT Avail timeout';
  expect(boot()).toContain('The kernel said: brcmfmac: brcmf_sdio_htclk: HT Avail timeout');
});

test('a Zero 2 W whose firmware is not in Debian names the files that are still missing', () => {
  const { write, boot, outputs } = boxWanting();
  outputs['journalctl --dmesg'] =
    'kernel: brcmfmac: brcmf_fw_alloc_request: using brcm/brcmfmac43430b0-sdio for chip BCM43430/2';
  expect(boot()).toMatch(/43436-sdio\.bin, brcmfmac43436-sdio\.txt, brcmfmac43436-sdio\.clm_blob\s+They are at/);
  for (const ending of ['bin', 'txt']) write(`/boot/firmware/brcmfmac43436-sdio.${ending}`, '');
  expect(boot()).toMatch(/setup\.txt:\s+brcmfmac43436-sdio\.clm_blob\s/);
  write('/boot/firmware/brcmfmac43436-sdio.clm_blob', '');
  expect(boot()).toContain('Download the raw files again');
});
