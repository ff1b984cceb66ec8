// Boots the compressed image that `npm run image` wrote. Within each group, one card lives through the tests in order.

import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { version } from '../../package.json';
import { IMAGER_COMMAND_LINE, networkConfig, userData, wifiKey } from '../provisioning/imager-files.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { freePort } from '../support/server-process.ts';
import { openStream } from '../support/sse.ts';
import { CARD_BYTES, Card } from './card.ts';
import { addLogin, callAdmin, LOGIN, publishAndRead, QUEUE, startTraffic } from './device.ts';
import { eventually } from './patience.ts';
import { Vm, type VmOptions } from './vm.ts';

const NAME = `edgebridge-${version}-arm64`;
const IMAGE = `build/${NAME}.img.xz`;
const REPORT = 'edgebridge-report.txt';
const POWER_CUTS = 10;
/** Suspending the emulator makes the watchdog restart the gateway, so it may be between two processes. */
const WHILE_RUNNING =
  'systemctl is-active --quiet edgebridge && pid=$(systemctl show edgebridge --value -p MainPID) &&';
const folder = mkdtempSync(join(tmpdir(), 'edgebridge-image-'));
const sshKeyFile = join(folder, 'id_ed25519');
let card: Card;
let vm: Vm;

async function powerOn(machine: VmOptions['machine'], address?: string) {
  await vm?.cutPower();
  const ports = { http: await freePort(), mqtt: await freePort(), ssh: await freePort() };
  vm = new Vm(card, { machine, ports, sshKeyFile, address });
  await vm.ready();
}

function reportWith(pattern: RegExp) {
  return eventually(`a report with ${pattern}`, () => {
    const report = card.read(REPORT);
    if (!pattern.test(report)) throw new Error(report);
    return report;
  });
}

async function logInByCode() {
  const [, code] = /Login code +(\S+)/.exec(await reportWith(/Login code/));
  await eventually('the code on the screen', () => vm.screen.includes(code));
  const body = JSON.stringify({ secret: code });
  const logIn = () =>
    fetch(`${vm.url}/api/v1/session`, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body });
  const reply = await logIn();
  expect(reply.status).toBe(200);
  const { admin_key: adminKey } = await reply.json();
  expect((await logIn()).status).toBe(401);
  expect(await reportWith(/with your admin key.*mistakes/is)).not.toContain(code);
  return { adminKey, cookie: reply.headers.get('set-cookie').split(';')[0] };
}

afterAll(async () => {
  await vm?.cutPower();
  rmSync(folder, { recursive: true });
});

test('the image is at most 300 MB, and comes with its checksum and package list', () => {
  expect(statSync(IMAGE).size).toBeLessThanOrEqual(300e6);
  execFileSync('sha256sum', ['--check', `${NAME}.img.xz.sha256`], { cwd: 'build' });
  expect(readFileSync(`build/${NAME}.packages.txt`, 'utf8')).toMatch(/^deb edgebridge .*^deb nodejs .*^npm lmdb /ms);
});

test('its manifest has what Raspberry Pi Imager needs to offer it, check it and ask for Wi-Fi', () => {
  const { imager, os_list } = JSON.parse(readFileSync(`build/${NAME}.rpi-imager-manifest`, 'utf8'));
  const unpacked = (command: string) => execFileSync('sh', ['-c', `xz -dc "$0" | ${command}`, IMAGE]).toString();
  expect(os_list).toEqual([
    {
      name: NAME,
      description: expect.any(String),
      icon: pathToFileURL('build/edgebridge.svg').href,
      url: pathToFileURL(IMAGE).href,
      extract_size: Number(unpacked('wc -c')),
      extract_sha256: unpacked('sha256sum').slice(0, 64),
      image_download_size: statSync(IMAGE).size,
      release_date: expect.stringMatching(/^\d{4}-\d\d-\d\d$/),
      init_format: 'cloudinit',
      devices: imager.devices[0].tags,
    },
  ]);
});

describe('an untouched card on raspi3b', () => {
  beforeAll(async () => {
    for (let attempt = 1; ; attempt++) {
      card = new Card(IMAGE, join(folder, `untouched-${attempt}`));
      try {
        return await powerOn('raspi3b');
      } catch (error) {
        // The SD driver does not survive the emulator being suspended in the middle of a transfer.
        if (attempt === 3 || !vm.screen.includes('timeout waiting for hardware interrupt')) throw error;
        console.log('the SD controller timed out; starting again with a new card');
      }
    }
  });

  test('reports a name of its own and the address that it was given', async () => {
    const report = await reportWith(/10\.0\.2\.15:8080.*No mistakes/s);
    expect(report).toMatch(/http:\/\/edgebridge-[0-9a-f]{6}\.local:8080/);
    expect((await fetch(vm.url)).headers.get('content-type')).toContain('text/html');
  });

  test('lets nobody in without a key or login, and runs no SSH', async () => {
    expect((await fetch(`${vm.url}/events/all`)).status).toBe(401);
    await expect(connectMqtt(vm.mqttPort)).rejects.toThrow(/not authorized|bad user/i);
    await expect(vm.ssh('true')).rejects.toThrow(/Connection (closed|reset)/);
  });

  test("takes the one-time code, erases it, and streams a device's reading from uWebSockets.js", async () => {
    const { adminKey, cookie } = await logInByCode();
    await addLogin(vm, adminKey);
    expect(await publishAndRead(vm, '/events/all', { cookie })).toMatchObject({ payload: { value: 4.5 } });
    expect(await callAdmin(vm, adminKey, 'system')).toMatchObject({ http_engine: 'uws' });
  });
});

describe('a card set up by Imager and in the set-up file, on virt', () => {
  const ADDRESS = '10.0.2.50';
  const WIFI = { wifi_name: 'Café net', wifi_password: 'wifi #1 "password"' };
  const WIFI_KEY = wifiKey(WIFI.wifi_name, WIFI.wifi_password);
  let adminKey = 'admin-key-typed-in-notepad';
  const ssh = (command: string, input?: string) =>
    eventually(command, async () => ({ output: await vm.ssh(command, input) })).then(({ output }) => output);
  const startRouter = (password: string) =>
    ssh(`sudo sh -s '${WIFI.wifi_name}' '${password}'`, readFileSync('test/image/wifi-router.sh', 'utf8'));
  const configWithStreamAt = (path: string) =>
    readFileSync('test/image/bridge.yaml', 'utf8').replace('/events/temperature', path);

  beforeAll(() => {
    execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', sshKeyFile]);
    card = new Card(IMAGE, join(folder, 'filled-in'));
    card.write('user-data', userData('Shed', [readFileSync(`${sshKeyFile}.pub`, 'utf8').trim()]));
    card.write('network-config', networkConfig(WIFI.wifi_name, WIFI_KEY));
    card.write('cmdline.txt', `${card.read('cmdline.txt').trim()} ${IMAGER_COMMAND_LINE}`);
    card.fillIn({ admin_key: adminKey, ethernet_address: `${ADDRESS}/24`, time_server: 'not one name' });
    return powerOn('virt', ADDRESS);
  });

  test('serves with no router, DNS or NTP, and reports its address and the mistake', async () => {
    const report = await reportWith(/http:\/\/10\.0\.2\.50:8080.*line \d+: time_server must be/s);
    expect(report).toContain('http://shed.local:8080');
    expect(report).not.toContain('Login code');
    expect(await ssh('sudo grep -a shed.local /dev/vcs1')).toContain(`http://${ADDRESS}:8080`);
    expect(await ssh('systemctl is-system-running --wait; ip -4 route show default')).toBe('running');
  });

  test('leaves no secret on the boot partition, even in its free space', () => {
    expect(card.bootPartitionContains(WIFI.wifi_name)).toBe(true);
    expect(card.bootPartitionContains(WIFI_KEY)).toBe(false);
    expect(card.bootPartitionContains(adminKey)).toBe(false);
  });

  test('has no password, key or identity in the root that every card shares', async () => {
    const search = `mount --bind / /mnt && cd /mnt && echo searched; cut -d: -f2 etc/shadow | grep -v '^[!*]'; cat etc/machine-id
      find etc/edgebridge var/lib/edgebridge data home root etc/ssh/ssh_host* var/lib/systemd/random-seed -type f ! -name '.*'`;
    expect(await ssh('sudo unshare --mount sh 2>/dev/null || true', search)).toBe('searched');
  });

  test('refuses writes to the root, has grown to fill the card, and keeps its journal in RAM', async () => {
    for (const path of ['/usr/new', '/etc/passwd', '/boot/firmware/new']) {
      await eventually(path, async () => /Read-only file system/.test(await ssh(`sudo touch ${path} 2>&1 || true`)));
    }
    expect(Number(await ssh('findmnt -nbo SIZE /data'))).toBeGreaterThan(CARD_BYTES - 1.7 * 1024 ** 3);
    expect(await ssh('journalctl --header | grep "File path"')).toMatch(/^File path: \/run\/log\/journal\/\S+$/);
  });

  test('uses at most 200 MB of memory when idle', async () => {
    // The report is written by a second Node process, which soon ends.
    const meminfo = await ssh(`${WHILE_RUNNING} ! pgrep -f "[s]etup.mjs" && cat /proc/meminfo`);
    const megabytes = (field: string) => (Number(new RegExp(`${field}: +(\\d+)`).exec(meminfo)[1]) * 1024) / 1e6;
    const available = megabytes('MemAvailable');
    const used = megabytes('MemTotal') - available;
    console.log(`idle: ${used.toFixed(0)} MB used, ${available.toFixed(0)} MB available`);
    expect(used).toBeLessThanOrEqual(200);
    expect(Number(await ssh('cat /sys/fs/cgroup/system.slice/edgebridge.service/memory.max'))).toBeLessThan(350e6);
  });

  test("streams a device's reading from uWebSockets.js, with LMDB as the store", async () => {
    await addLogin(vm, adminKey);
    const [, key] = /api_key: "(\w+)"/.exec(await ssh('sudo cat /etc/edgebridge/bridge.yaml'));
    expect(await publishAndRead(vm, `/events/all?token=${key}`)).toMatchObject({ payload: { value: 4.5 } });
    const loaded = await ssh(`${WHILE_RUNNING} sudo cat /proc/$pid/maps`);
    expect(loaded).toContain('uws_linux_arm64_115.node');
    expect(loaded).toContain('lmdb-linux-arm64');
    expect(await callAdmin(vm, adminKey, 'system')).toMatchObject({ http_engine: 'uws' });
    expect(await ssh('sudo edgebridge status')).toContain('/events/all');
  });

  test('gives out mDNS records for HTTP and MQTT', async () => {
    expect(await ssh('avahi-browse -prt _http._tcp | grep "^=;eth0"')).toContain(`;shed.local;${ADDRESS};8080;`);
    expect(await ssh('avahi-browse -prt _mqtt._tcp | grep "^=;eth0"')).toContain(`;shed.local;${ADDRESS};1883;`);
  });

  test('applies a replaced bridge.yaml, which reads a broker by its .local name', async () => {
    await ssh(`sudo systemd-run --quiet avahi-publish --address --no-reverse mqtt.iot.local ${ADDRESS}`);
    await ssh('cat >new.yaml && sudo mv new.yaml /etc/edgebridge/bridge.yaml', configWithStreamAt('/events/replaced'));
    expect(await publishAndRead(vm, '/events/replaced')).toMatchObject({ subject: 'sensors/temperature/shed' });
  });

  test('says when the Wi-Fi password is refused, joins when it is right, and takes an address without DHCP', async () => {
    await startRouter('another password');
    expect(await reportWith(/password was refused/)).toContain(WIFI.wifi_name);
    await startRouter(WIFI.wifi_password);
    expect(await reportWith(/169\.254\.\S+ on wlan0.*password was accepted/s)).toContain('no router answered');
  });

  test('restarts a hung gateway', async () => {
    const pid = await ssh(`${WHILE_RUNNING} sudo kill -STOP $pid && echo $pid`);
    expect(await ssh(`journalctl --unit=edgebridge --output=cat | grep -B1 "Killing process ${pid} "`)).toContain(
      'Watchdog timeout',
    );
    await vm.ready();
  });

  test('keeps its identity and its time through a shutdown, then takes a dropped bridge.yaml and a key reset', async () => {
    const machineId = await ssh('cat /etc/machine-id');
    const shutdownTime = Number(await ssh('sudo date --set="+30 days" +%s'));
    await vm.ssh('sudo systemctl poweroff').catch(() => {});
    await eventually('the shutdown', () => !vm.isOn);
    card.write('bridge.yaml', configWithStreamAt('/events/dropped'));
    card.fillIn({ ...WIFI, reset_admin_key: 'yes', time_server: '' });
    await powerOn('virt', ADDRESS);

    expect(await ssh('cat /etc/machine-id')).toBe(machineId);
    const systemdStarted = await ssh('systemctl show --value --timestamp=unix -p ActiveEnterTimestamp sysinit.target');
    expect(Number(systemdStarted.slice(1))).toBeGreaterThan(shutdownTime);
    await expect(callAdmin(vm, adminKey, 'status')).rejects.toThrow('401');
    ({ adminKey } = await logInByCode());
    expect((await callAdmin(vm, adminKey, 'status')).streams).toMatchObject([{ path: '/events/dropped' }]);
    expect(card.list()).not.toContain('bridge.yaml');
  });

  test('joins with a password that was typed into the set-up file, which is then gone from there', async () => {
    await startRouter(WIFI.wifi_password);
    await ssh('sudo iw dev wlan0 link | grep Connected');
    expect(card.bootPartitionContains(WIFI.wifi_password)).toBe(false);
  });

  test(`boots after each of ${POWER_CUTS} power cuts under traffic, and has every acknowledged message`, async () => {
    const acknowledged = new Set<string>();
    let connections = 0;
    for (let cut = 0; cut < POWER_CUTS; cut++) {
      const enough = acknowledged.size + 300 + 37 * cut;
      let device: Awaited<ReturnType<typeof startTraffic>>;
      await eventually('acknowledgements', async () => {
        if (!device?.connected) device = await startTraffic(vm, `${connections++}`, acknowledged);
        return acknowledged.size >= enough;
      });
      await powerOn('virt', ADDRESS);
      const { store } = await eventually('the status', () => callAdmin(vm, adminKey, 'status'));
      expect(store.state).toBe('ok');
      expect(store.set_aside).toBeUndefined();
    }

    const missing = new Set(acknowledged);
    let consumer: Awaited<ReturnType<typeof connectMqtt>>;
    await eventually('every acknowledged message', async () => {
      if (consumer?.connected) return missing.size === 0;
      consumer = await connectMqtt(vm.mqttPort, LOGIN);
      consumer.on('message', (_, payload) => missing.delete(payload.toString()));
      consumer.subscribe(`$share/check/${QUEUE}`, { qos: 1 });
    }).finally(() => console.log(`power cuts: ${acknowledged.size} acknowledged, ${missing.size} missing`));
    expect(missing.size).toBe(0);
  });

  test('is reset by the hardware watchdog when the kernel stops', async () => {
    expect(await ssh('cat /sys/class/watchdog/watchdog0/state')).toBe('active');
    // With panic=0 the kernel does not restart by itself.
    await ssh('sudo sysctl kernel.panic=0');
    vm.letWatchdogCutPower();
    vm.ssh('echo c | sudo tee /proc/sysrq-trigger').catch(() => {});
    await eventually('the watchdog', () => !vm.isOn);
    expect(vm.screen).toContain('Kernel panic');
  });

  test('still serves, and says so on the screen, when the card can no longer be written', async () => {
    card.isWriteProtected = true;
    await powerOn('virt', ADDRESS);
    expect((await openStream(`${vm.url}/events/dropped`)).status).toBe(200);
    await eventually('the warning', () => vm.screen.includes('can no longer be written'));
    card.isWriteProtected = false;
  });

  test('still boots, closed to all, and says so when the data partition is destroyed', async () => {
    await vm.cutPower();
    card.wipeDataPartition();
    await powerOn('virt', ADDRESS);
    expect(await reportWith(/data partition cannot be read/)).toContain('Login code');
    await expect(connectMqtt(vm.mqttPort, LOGIN)).rejects.toThrow(/not authorized|bad user/i);
  });
});
