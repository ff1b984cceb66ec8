import { expect, test } from 'vitest';
import { filledIn, folderBox, publicKey, SETUP } from './folder-box.ts';
import { networkConfig, userData, wifiKey } from './imager-files.ts';

const WIFI = '/run/edgebridge-image/wifi.conf';
const NAME = ' Café #1';
const KEY = wifiKey(NAME, 'wifi-secret-1');
const hex = (text: string) => Buffer.from(text).toString('hex');

function flashed(files: Record<string, string>) {
  const card = folderBox();
  for (const [name, text] of Object.entries(files)) card.write(`/boot/firmware/${name}`, text);
  return card;
}

test.each([1, 2] as const)('what Imager %i wrote moves into the set-up file, and applies at every boot', (version) => {
  const { box, boot, read, commands } = flashed({
    'user-data': userData('1234', [`${publicKey(1)} pat@laptop`, publicKey(2)], version),
    'network-config': networkConfig(NAME, KEY, version),
  });
  for (const _ of ['first', 'second']) {
    expect(boot()).toMatch(/http:\/\/1234\.local\b.*No mistakes/s);
    expect(read(WIFI)).toMatch(new RegExp(`^ssid=${hex(NAME)}$.*^psk=${KEY}$`, 'ms'));
    expect(read(WIFI).includes('country=GB')).toBe(version === 2);
    expect(read('/run/edgebridge-image/authorized_keys')).toBe(`${publicKey(1)}\n${publicKey(2)}`);
    expect(box.list('/boot/firmware').sort()).toEqual(['edgebridge-report.txt', 'edgebridge-setup.txt']);
    expect(read(SETUP)).toContain('time_zone = "Asia/Kolkata"');
    expect(read(SETUP)).toContain(`\nwifi_name = "${NAME}"\nwifi_password = (saved on the box)\n`);
  }
  expect(commands.join()).not.toContain('remount');
});

test('an open network is joined with no password', () => {
  const { boot, read } = flashed({ 'network-config': networkConfig('guests', undefined) });
  boot();
  expect(read(WIFI)).toContain('key_mgmt=NONE');
});

test("what is typed wins, and a typed network never gets Imager's password", () => {
  const { boot, read, write } = flashed({
    'user-data': userData('barn', []),
    'network-config': networkConfig(NAME, KEY),
  });
  write(SETUP, filledIn({ hostname: 'shed', wifi_name: 'guests' }));
  expect(boot()).toMatch(/shed\.local.*No mistakes/s);
  expect(read(WIFI)).toMatch(new RegExp(`^ssid=${hex('guests')}$.*key_mgmt=NONE`, 'ms'));
});

test('the files apply, and stay, while the data partition cannot keep what they say', () => {
  const { box, boot, read } = flashed({ 'network-config': networkConfig(NAME, KEY) });
  boot({ dataPartition: 'unusable' });
  expect([read(WIFI).includes(KEY), box.exists('/boot/firmware/network-config')]).toEqual([true, true]);
});

test.each([
  ['network-config', networkConfig('a "b"', KEY, 1), 'not valid YAML'],
  ['user-data', 'ssh_pwauth: true', 'takes only keys'],
  ['user-data', 'hostname: my_shed', 'hostname must be'],
  ['user-data', 'hostname: "a\\nadmin_key = 0123456789abcdef"', 'hostname must be'],
  ['firstrun.sh', `set_wlan home ${KEY}`, 'was not run'],
])('the report says what is wrong with %s (%#), and quotes no secret', (name, text, cause) => {
  const report = flashed({ [name]: text }).boot();
  expect(report).toContain(cause);
  expect(report).toContain('Login code');
  expect(report).not.toContain(KEY);
});
