import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decide } from '../../image/setup/settings.ts';
import { parseSetupFile, replaceValues } from '../../image/setup/setup-file.ts';
import { systemFiles } from '../../image/setup/system-files.ts';
import { filledIn, publicKey, TEMPLATE } from './folder-box.ts';

const read = (text: string | Buffer, saved = {}) => decide(parseSetupFile(Buffer.from(text)), saved);

const SETTINGS = {
  hostname: 'shed',
  wifi_name: 'Zoë’s café',
  wifi_password: 'Tür #1 = "pass" word',
  wifi_country: 'DE',
  ssh_key: publicKey(1),
  ethernet_address: '192.168.1.50/24',
  router: '192.168.1.1',
  dns: '192.168.1.1 192.168.1.2',
  time_server: 'clock.lan',
  time_zone: 'America/New_York',
};
const CLEAN = filledIn(SETTINGS);

test('the shipped file sets nothing and has no mistake', () => {
  expect(read(TEMPLATE)).toEqual({
    settings: {},
    admin: { reset: false },
    variables: {},
    mistakes: [],
    replacements: [],
  });
});

describe('the file gives the same settings', () => {
  test.each([
    ['as it is', CLEAN],
    ['from Notepad', `\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`],
    ['with a mark before a setting', `\uFEFF${CLEAN.replace(/^(#.*)?\n/gm, '')}`],
    ['with old Mac line ends', CLEAN.replaceAll('\n', '\r')],
    ["with TextEdit's line separators", CLEAN.replaceAll('\n', '\u2028')],
    ['with no last line end', CLEAN.replace(/\n+#[^\n]*\n$/, '')],
    ['with tabs and no-break spaces', CLEAN.replace(/^(\w+) = (.*)/gm, '\t$1\u00a0=\u00a0$2 \t')],
    ['with capitals', CLEAN.replace(/^\w+/gm, (name) => name.toUpperCase())],
    ['with colons', CLEAN.replace(/^(\w+) =/gm, '$1:')],
    ['with quotes', CLEAN.replace(/^(\w+) = (.+)/gm, '$1 = "$2"')],
    ['with curled quotes', CLEAN.replace(/^(\w+) = (.+)/gm, '$1 = “$2”')],
    ['with curled quotes in the password', CLEAN.replace('"pass"', '“pass”')],
    ['with other spellings', CLEAN.replace('wifi_name', 'SSID').replace('wifi_password', 'Wi-Fi password')],
    ['with a comment after a value', CLEAN.replace('= shed', '= Shed.local  # by the gate')],
    ['with a comment after every value', CLEAN.replace(/^\w+ =.*/gm, '$&  # the "one" upstairs')],
    ['with a comment after quotes', CLEAN.replace(/^(\w+) = (.+)/gm, '$1 = "$2" #the "one"')],
    ['with a ü of two code points', CLEAN.replace('ü', 'u\u0308')],
    ['with a space in the zone', CLEAN.replace('= America/New_York', '= America/New York')],
    ['with a comment on the key', CLEAN.replace(publicKey(1), `${publicKey(1)} me@laptop`)],
    ['with the settings added below the empty ones', `${TEMPLATE}${CLEAN}`],
    ['with commas between servers', CLEAN.replace('.1 192', '.1, 192')],
  ])('%s', (_, text) => {
    const { settings, mistakes } = read(text);
    expect(mistakes).toEqual([]);
    expect(settings).toEqual(SETTINGS);
  });
});

test.each([
  ['Flat #4', 'Flat #4'],
  ['#iot', '#iot'],
  ['C# club', 'C# club'],
  ['"home # 2"', 'home # 2'],
  ['Flat #4 # ours', 'Flat #4'],
  ['home #', 'home'],
  ['# not yet', undefined],
])('wifi_name = %s', (typed, name) => {
  expect(read(`wifi_name = ${typed}`)).toMatchObject({ mistakes: [] });
  expect(read(`wifi_name = ${typed}`).settings.wifi_name).toBe(name);
});

test('UK is GB, and several SSH keys are all taken', () => {
  expect(read(`wifi_country = uk\nssh_key = ${publicKey(1)}\nssh_key = ${publicKey(2)}`).settings).toEqual({
    wifi_country: 'GB',
    ssh_key: `${publicKey(1)}\n${publicKey(2)}`,
  });
});

test.each([
  ['hostname = my shed', 'letters, digits and hyphens'],
  ['hostnme = shed', 'Did you mean "hostname = ..."?'],
  ['hostname shed', 'Did you mean "hostname = ..."?'],
  ['constructor = 1', 'is not a setting'],
  [`wifi_name = ${'é'.repeat(17)}`, '32 bytes'],
  ['wifi_password = short', '8 to 63'],
  ['wifi_password = long—enough', 'smart dashes'],
  ['wifi_password = long\u200benough', 'cannot be seen'],
  [`wifi_password = ${'ü'.repeat(32)}`, 'counts as two'],
  ['wifi_name = home #upstairs', 'Put the value in quotes'],
  ['time_zone = BST', 'Europe/Berlin'],
  ['time_zone = Europe/Munich', 'Europe/Berlin'],
  ['wifi_password = long enough', 'needs a wifi_name'],
  ['wifi_country = Germany', 'two letters'],
  ['wifi_country = QQ', 'two letters'],
  ['admin_key = secret', '16 characters'],
  ['admin_key = change-me-0123456789', 'placeholder'],
  ['reset_admin_key = please', 'yes or no'],
  [`ssh_key = ${publicKey(1).slice(0, -8)}`, 'cut short'],
  ['ssh_key = -----BEGIN OPENSSH PRIVATE KEY-----', 'is a private key'],
  [`ssh_key = command="reboot" ${publicKey(1)}`, 'starts like'],
  ['ethernet_address = 192.168.1.50', 'size of its network'],
  ['ethernet_address = 192.168.1.255/24', 'first or last'],
  ['router = 192.168.1.1', 'same network'],
  ['dns = router', 'addresses'],
  ['time_server = a b', 'one name'],
])('"%s" is a mistake, named by line and not quoted', (line, complaint) => {
  const { settings, mistakes } = read(`# comment\r\n\r\n${line}`);
  expect(settings).toEqual({});
  expect(mistakes).toMatchObject([{ line: 3, message: expect.stringContaining(complaint) }]);
  expect(mistakes[0].message).not.toMatch(/secret|enough/);
});

test.each([
  ['UTF-16', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le'), 'Save it as UTF-8'],
  ['rich text', `{\\rtf1\\ansi ${CLEAN}}`, 'Make Plain Text'],
  ['too large', CLEAN + '#'.repeat(70_000), '64 KB'],
  ['Latin-1', Buffer.from('wifi_name = café', 'latin1'), 'Save the file as UTF-8'],
])('a file that is %s says so and changes nothing', (_, text, complaint) => {
  expect(read(text, { hostname: 'barn' })).toMatchObject({
    settings: { hostname: 'barn' },
    mistakes: [{ message: expect.stringContaining(complaint) }],
    replacements: [],
  });
});

test('two different values are a mistake', () => {
  expect(read('hostname = a\nhostname = b').mistakes).toMatchObject([
    { line: 2, message: expect.stringContaining('twice') },
  ]);
});

test('a mistake keeps what its group was, and the rest of the file applies', () => {
  const saved = { wifi_name: 'old', wifi_password: 'old password', ssh_key: publicKey(1) };
  const { settings, replacements } = read('hostname = barn\nwifi_name = new\nwifi_pasword = new password', saved);
  expect(settings).toEqual({ hostname: 'barn', wifi_name: 'old', wifi_password: 'old password' });
  expect(replacements).toEqual([]);
});

test('a file copied from another card asks for the password, and joins no open network of that name', () => {
  const { settings, mistakes } = read('wifi_name = home\nwifi_password = (saved on the box)');
  expect(settings).toEqual({});
  expect(mistakes).toMatchObject([{ line: 2, message: expect.stringContaining('Type it again') }]);
});

test('a Wi-Fi name that an editor may have changed is tried both ways', () => {
  const [wifi] = systemFiles({ wifi_name: 'Bob’s\u00a0net' });
  const names = wifi.text.match(/(?<=^ssid=).*/gm).map((hex) => Buffer.from(hex, 'hex').toString());
  expect(names).toEqual(['Bob’s\u00a0net', "Bob's net"]);
});

test('the Wi-Fi key matches the test vector of IEEE 802.11', () => {
  const [wifi] = systemFiles({ wifi_name: 'IEEE', wifi_password: 'password' });
  expect(wifi.text).toContain('psk=f42c6fc52df0ebef9ebb4b90b38a5f902e83fe1b135a70e23aed762e9710a12e\n');
});

test('whatever is typed, taking the secrets out leaves the same settings and adds no line to a system file', () => {
  const names = [...Object.keys(SETTINGS), 'admin_key', 'reset_admin_key'];
  const value = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ minLength: 8, maxLength: 30 }));
  const line = fc.tuple(fc.constantFrom(...names), value).map(([name, text]) => `${name} = ${text}`);
  const knownLine = /^(\[\w+\]|network=\{|\}|\w+=[\w ./:%-]+|)$/;
  fc.assert(
    fc.property(fc.array(line, { maxLength: 4 }), (lines) => {
      const file = parseSetupFile(Buffer.from(lines.join('\r\n')));
      const first = decide(file, {});
      const second = read(replaceValues(file, first.replacements), first.settings);
      expect(second.settings).toEqual(first.settings);
      expect(second.replacements).toEqual([]);
      for (const text of systemFiles(first.settings).flatMap((system) => system.text.split('\n'))) {
        expect(text).toMatch(knownLine);
      }
    }),
    { seed: 6, numRuns: 1000 },
  );
});
