import { mkdirSync, readFileSync, readlinkSync, statSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { filledIn, folderBox, gatewayStatus, publicKey, SETUP } from './folder-box.ts';

const ADMIN_KEY = '/var/lib/edgebridge/admin.key';
const LOGIN_CODE = '/var/lib/edgebridge/login-code';
const WIFI = '/run/edgebridge-image/wifi.conf';
const AUTHORIZED_KEYS = '/run/edgebridge-image/authorized_keys';
const SCREEN = '/run/issue.d/edgebridge.issue';
const MDNS = '/etc/avahi/services/edgebridge.service';
const CONFIG = '/etc/edgebridge/bridge.yaml';
const SECRETS = { wifi_name: 'home', wifi_password: 'wifi-secret-1', admin_key: 'admin-secret-0123456789' };

describe('an untouched card', () => {
  test('gets a name, key and code that no other card has, and no SSH', () => {
    const [one, two] = [folderBox('a'.repeat(32)), folderBox('b'.repeat(32))];
    const [first, second] = [one.boot(), two.boot()].map(
      (report) => /http:\/\/edgebridge-\w{6}\.local\b/.exec(report)[0],
    );
    expect(first).not.toBe(second);
    expect(one.read(ADMIN_KEY)).toMatch(/^[0-9a-f]{48}$/);
    expect(one.read(ADMIN_KEY)).not.toBe(two.read(ADMIN_KEY));
    expect(one.read(LOGIN_CODE)).not.toBe(two.read(LOGIN_CODE));
    expect(statSync(one.box.path(ADMIN_KEY)).mode & 0o777).toBe(0o600);
    expect(one.box.exists(AUTHORIZED_KEYS)).toBe(false);
  });

  test('shows the code, never the key, and stops showing it once it is used', () => {
    const { box, boot, report, read } = folderBox();
    const first = boot();
    const code = read(LOGIN_CODE);
    expect(code).toMatch(/^\w{4}-\w{4}-\w{4}$/);
    for (const text of [first, read(SCREEN)]) {
      expect(text).toContain(code);
      expect(text).not.toContain(read(ADMIN_KEY));
    }
    box.remove(LOGIN_CODE);
    expect(report() + read(SCREEN)).not.toContain(code);
    expect(boot()).not.toContain('Login code');
  });
});

test('secrets move to the data partition and still apply at the next boot, which writes nothing', () => {
  const { box, write, boot, read, commands } = folderBox();
  const saveAs = (settings) => `\uFEFF${filledIn(settings).replaceAll('\n', '\r\n')}`;
  write(SETUP, saveAs(SECRETS));
  const report = boot();
  const saved = '(saved on the box)';
  expect(box.read(SETUP).toString()).toBe(saveAs({ ...SECRETS, wifi_password: saved, admin_key: saved }));
  expect(report).not.toMatch(/secret|Login code/);
  expect(read(ADMIN_KEY)).toBe(SECRETS.admin_key);
  expect(commands.filter((command) => command.startsWith('mount')).at(-1)).toContain('remount,ro');

  const wifi = read(WIFI);
  const stored = () => ['/data/settings.json', ADMIN_KEY].map((path) => statSync(box.path(path)).ctimeMs);
  const before = stored();
  expect(boot()).toBe(report);
  expect(read(WIFI)).toBe(wifi);
  expect(stored()).toEqual(before);
  expect(commands.join()).not.toContain('remount');
});

test('a reset makes a new key and code, once', () => {
  const { write, boot, read } = folderBox();
  write(SETUP, filledIn(SECRETS));
  boot();
  write(SETUP, read(SETUP).replace('reset_admin_key = no', 'reset_admin_key = Yes'));
  expect(boot()).toContain(`Login code  ${read(LOGIN_CODE)}`);
  const key = read(ADMIN_KEY);
  expect(key).not.toBe(SECRETS.admin_key);
  boot();
  expect(read(ADMIN_KEY)).toBe(key);
});

test('a key typed later cancels an unused code', () => {
  const { box, write, boot } = folderBox();
  boot();
  write(SETUP, filledIn(SECRETS));
  boot();
  expect(box.exists(LOGIN_CODE)).toBe(false);
});

test('removing the SSH key turns SSH off, but losing the whole file changes nothing', () => {
  const { box, write, boot, read } = folderBox();
  write(SETUP, filledIn({ hostname: 'shed', ssh_key: publicKey(1) }));
  expect(boot()).toContain('ssh admin@shed.local');
  write(SETUP, '');
  boot();
  box.remove(SETUP);
  expect(boot()).toContain('ssh admin@shed.local');
  expect(read(AUTHORIZED_KEYS)).toBe(publicKey(1));
  write(SETUP, 'hostname = shed');
  expect(boot()).toMatch(/SSH +off/);
  expect(box.exists(AUTHORIZED_KEYS)).toBe(false);
});

test('a fixed address takes the router as its gateway and name server', () => {
  const { box, write, boot, read } = folderBox();
  write(SETUP, filledIn({ ethernet_address: '10.1.0.9/16', router: '10.1.0.1' }));
  boot();
  expect(read('/run/systemd/network/20-ethernet.network.d/setup.conf').split('\n')).toEqual(
    expect.arrayContaining(['DHCP=no', 'Address=10.1.0.9/16', 'Gateway=10.1.0.1', 'DNS=10.1.0.1']),
  );
  expect(box.exists('/run/systemd/network/30-wifi.network.d')).toBe(false);
});

test.each([
  ['', 'UTC'],
  ['asia / kolkata', 'Asia/Kolkata'],
  ['Asia/Calcutta', 'Asia/Kolkata'],
])('the time zone "%s" is %s', (time_zone, file) => {
  const { box, write, boot } = folderBox();
  write(SETUP, filledIn({ time_zone }));
  expect(boot()).toContain('No mistakes');
  expect(readlinkSync(box.path('/run/edgebridge-image/localtime'))).toBe(`/usr/share/zoneinfo/${file}`);
});

describe('when the data partition fails', () => {
  test('secrets stay where they are, and the report says why', () => {
    const { write, boot, read } = folderBox();
    write(SETUP, filledIn(SECRETS));
    expect(boot({ dataPartition: 'unusable' })).toContain('Replace the card');
    expect(read(SETUP)).toContain(SECRETS.wifi_password);
  });

  test('settings that cannot be stored still apply', () => {
    const { box, write, boot, read } = folderBox();
    write(SETUP, filledIn(SECRETS));
    mkdirSync(box.path('/data/settings.json.new/blocked'), { recursive: true });
    expect(boot()).toContain('could not store its settings');
    expect(read(WIFI)).toContain('psk=');
    expect(read(SETUP)).toContain(SECRETS.wifi_password);
  });

  test('damaged settings are not quoted', () => {
    const { write, boot } = folderBox();
    write('/data/settings.json', '{"wifi_password": wifi-secret');
    const report = boot();
    expect(report).toContain('settings.json is damaged');
    expect(report).not.toContain('secret');
  });
});

test("a link left in the gateway's folder does not bring another file into the report", () => {
  const { box, write, boot, report } = folderBox();
  write(SETUP, filledIn(SECRETS));
  boot();
  symlinkSync(box.path('/data/settings.json'), box.path(LOGIN_CODE));
  expect(report()).not.toContain('secret');
});

describe('a bridge.yaml on the boot partition', () => {
  const valid = readFileSync('scripts/package/bridge.yaml', 'utf8').replace('@STREAM_KEY@', 'stream-key-0123456789');

  test.each(['bridge.yaml', 'Bridge.yml', 'bridge.yaml.txt'])('named %s is applied once', (name) => {
    const { box, write, boot, read } = folderBox();
    write(CONFIG, '# the first');
    write(`/boot/firmware/${name}`, valid);
    expect(boot()).toContain('No mistakes');
    expect(read(CONFIG)).toBe(valid.trim());
    expect(box.exists(`/boot/firmware/${name}`)).toBe(false);
  });

  test('with a mistake stays there, and the report gives the line', () => {
    const { box, write, boot, read } = folderBox();
    write(CONFIG, valid);
    write('/boot/firmware/bridge.yaml', 'bridge:\n  id: shed\n  log_levle: info\n');
    expect(boot()).toMatch(/bridge\.yaml was not used:.*\sbridge\.yaml:3:3.*log_level/s);
    expect(read(CONFIG)).toBe(valid.trim());
    expect(box.exists('/boot/firmware/bridge.yaml')).toBe(true);
  });
});

describe('the report', () => {
  test('gives mistakes by line, and names a copy that was not read', () => {
    const { write, boot } = folderBox();
    write(SETUP, '\nwifi_country = Wales');
    write(`${SETUP}.txt`, '');
    const report = boot();
    expect(report).toContain('edgebridge-setup.txt, line 2: wifi_country must be');
    expect(report).toContain('edgebridge-setup.txt.txt was not read');
  });

  test('is written by a box with no network, whose set-up and other services failed', () => {
    const { box, boot, report, outputs } = folderBox();
    boot();
    box.remove('/run/edgebridge-image/outcome.json');
    Object.assign(outputs, { ip: '', hostname: 'localhost', 'edgebridge status': '' });
    outputs['systemctl list-units'] = 'var-log.mount loaded failed failed\ndbus.service loaded failed failed';
    expect(report()).toMatch(/NOT RUNNING.*cable plugged in.*did not finish.*start var-log.mount, dbus.service/s);
    box.remove('/sys/class/net/eth0');
    expect(report()).toContain('no Ethernet, so it needs Wi-Fi');
  });

  test('and mDNS follow the ports in use, and leave out what is on loopback', () => {
    const { boot, report, read, outputs } = folderBox();
    expect(boot()).toContain('mqtt://192.168.1.23:1883');
    expect(read(MDNS)).toContain('<type>_mqtt._tcp</type><port>1883</port>');
    outputs['edgebridge status'] = gatewayStatus({ listeners: { http: '0.0.0.0:80', mqtt: '127.0.0.1:1883' } });
    expect(report()).not.toContain('mqtt://');
    expect(read(MDNS).match(/<service>.*/g)).toEqual(['<service><type>_http._tcp</type><port>80</port></service>']);
    outputs['edgebridge status'] = '';
    outputs.journalctl = 'cannot read ca.pem\n{"msg":"stopped"}\ncannot read ca.pem';
    expect(report()).toMatch(/NOT RUNNING.*did not start:\s+cannot read ca\.pem$/s);
    expect(read(MDNS)).toBe('');
  });

  test('stays text on the screen', () => {
    const { write, boot, read } = folderBox();
    write(SETUP, 'wifi_name = a\\n\x1b[2J');
    boot();
    expect(read(SCREEN)).toContain('"a\\\\n?[2J"');
  });
});
