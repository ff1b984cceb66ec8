// Boots the compressed image that `npm run image` wrote. One card lives through the tests in order.

import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { IMAGER_COMMAND_LINE, networkConfig, userData, wifiKey } from '../provisioning/imager-files.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { openStream } from '../support/sse.ts';
import { card, flashCard, logInByCode, plugIn, powerOn, publicSshKey, reportWith, ssh, vm } from './board.ts';
import { CARD_BYTES } from './card.ts';
import { addLogin, callAdmin, LOGIN, missingFromQueue, publishAndRead, startTraffic } from './device.ts';
import { eventually } from './patience.ts';

const POWER_CUTS = 10;
/** Suspending the emulator makes the watchdog restart the gateway, so it may be between two processes. */
const WHILE_RUNNING =
  'systemctl is-active --quiet edgebridge && pid=$(systemctl show edgebridge --value -p MainPID) &&';

describe('a card set up by Imager and in the set-up file, on virt', () => {
  const ADDRESS = '10.0.2.50';
  const WIFI = { wifi_name: 'Café net', wifi_password: 'Tür #1 "password"' };
  const WIFI_KEY = wifiKey(WIFI.wifi_name, WIFI.wifi_password);
  let adminKey = 'admin-key-typed-in-notepad';
  const startRouter = (password: string) =>
    ssh(`sudo sh -s '${WIFI.wifi_name}' '${password}'`, readFileSync('test/image/wifi-router.sh', 'utf8'));
  const configWithStreamAt = (path: string) =>
    readFileSync('test/image/bridge.yaml', 'utf8').replace('/events/temperature', path);

  beforeAll(() => {
    flashCard('filled-in');
    card.write('user-data', userData('Shed', [publicSshKey()]));
    card.write('network-config', networkConfig(WIFI.wifi_name, WIFI_KEY));
    card.write('cmdline.txt', IMAGER_COMMAND_LINE);
    card.fillIn({ admin_key: adminKey, ethernet_address: `${ADDRESS}/24`, time_server: 'not one name' });
    return powerOn('virt', ADDRESS);
  });

  test('serves with no router, DNS or NTP, and reports its address and the mistake', async () => {
    const report = await reportWith(/http:\/\/10\.0\.2\.50:8080.*line \d+: time_server must be/s);
    expect(report).toMatch(/http:\/\/shed\.local\s/);
    expect(report).not.toContain('Login code');
    expect(await ssh('sudo grep -a shed.local /dev/vcs1')).toContain(`http://${ADDRESS}:8080`);
    expect(await ssh('systemctl is-system-running --wait; ip -4 route show default')).toBe('running');
  });

  test("sends a browser on from port 80, and keeps Imager's time zone", async () => {
    const reply = await fetch(`http://127.0.0.1:${vm.ports.plainHttp}/?a=b`, { redirect: 'manual' });
    expect(reply.headers.get('location')).toBe('http://127.0.0.1:8080/?a=b');
    expect((await callAdmin(vm, adminKey, 'system')).clock.time_zone).toMatch(/^Asia\/(Kolkata|Calcutta)$/);
    expect(await ssh('date +%z')).toBe('+0530');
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

  test('uses at most 130 MB of memory when idle', async () => {
    // The report is written by a second Node process, which soon ends.
    const meminfo = await ssh(`${WHILE_RUNNING} ! pgrep -f "[s]etup.mjs" && cat /proc/meminfo`);
    const megabytes = (field: string) => (Number(new RegExp(`${field}: +(\\d+)`).exec(meminfo)[1]) * 1024) / 1e6;
    const available = megabytes('MemAvailable');
    const used = megabytes('MemTotal') - available;
    console.log(`idle: ${used.toFixed(0)} MB used, ${available.toFixed(0)} MB available`);
    expect(used).toBeLessThanOrEqual(130);
    expect(Number(await ssh('cat /sys/fs/cgroup/system.slice/edgebridge.service/memory.max'))).toBeLessThan(350e6);
  });

  test("streams a device's reading from uWebSockets.js, with LMDB as the store", async () => {
    await addLogin(vm, adminKey);
    const [, key] = /api_key: "(\w+)"/.exec(await ssh('sudo cat /etc/edgebridge/bridge.yaml'));
    expect(await publishAndRead(vm, `${vm.streamUrl}/events/all?token=${key}`)).toMatchObject({
      payload: { value: 4.5 },
    });
    const loaded = await ssh(`${WHILE_RUNNING} sudo cat /proc/$pid/maps`);
    expect(loaded).toContain('uws_linux_arm64_115.node');
    expect(loaded).toContain('lmdb-linux-arm64');
    expect(await callAdmin(vm, adminKey, 'system')).toMatchObject({ http_engine: 'uws' });
    expect(await ssh('sudo edgebridge status')).toContain('/events/all');
  });

  test("10,000 readers fit the service's memory and descriptors, and each gets a reading", async () => {
    await addLogin(vm, adminKey);
    const [, key] = /api_key: "(\w+)"/.exec(await ssh('sudo cat /etc/edgebridge/bridge.yaml'));
    const script = readFileSync('test/image/crowd.pl', 'utf8');
    const crowd = vm.ssh(`sudo prlimit --nofile=20000 perl - 10000 '/events/all?token=${key}'`, script);
    await Promise.race([crowd, ssh('test -e /run/crowd-is-in')]);
    (await connectMqtt(vm.mqttPort, LOGIN)).publish('sensors/crowd', '1');
    const charged = Number(await crowd);
    console.log(`10,000 readers: ${(charged / 1e6).toFixed(0)} MB`);
    expect(charged).toBeLessThan(256e6);
  });

  test('gives out mDNS records for HTTP and MQTT', async () => {
    expect(await ssh('avahi-browse -prt _http._tcp | grep "^=;eth0"')).toContain(`;shed.local;${ADDRESS};8080;`);
    expect(await ssh('avahi-browse -prt _mqtt._tcp | grep "^=;eth0"')).toContain(`;shed.local;${ADDRESS};1883;`);
  });

  test('applies a replaced bridge.yaml, which reads a broker by its .local name', async () => {
    await ssh(`sudo systemd-run --quiet avahi-publish --address --no-reverse mqtt.iot.local ${ADDRESS}`);
    await ssh('cat >new.yaml && sudo mv new.yaml /etc/edgebridge/bridge.yaml', configWithStreamAt('/events/replaced'));
    expect(await publishAndRead(vm, `${vm.url}/events/replaced`)).toMatchObject({
      subject: 'sensors/temperature/shed',
    });
  });

  test('says when the Wi-Fi password is refused, joins when it is right, and takes an address without DHCP', async () => {
    await startRouter('another password');
    expect(await reportWith(/password was refused/)).toContain(WIFI.wifi_name);
    await startRouter(WIFI.wifi_password);
    expect(await reportWith(/169\.254\.\S+ on wlan0.*router gave no address/s)).toContain('no router answered');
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
    expect((await eventually('the status', () => callAdmin(vm, adminKey, 'status'))).streams).toMatchObject([
      { path: '/events/dropped' },
    ]);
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

    expect(await missingFromQueue(vm, acknowledged)).toBe(0);
  });

  test('is reset by the hardware watchdog when the kernel stops, and has its last warnings afterwards', async () => {
    expect(await ssh('cat /sys/class/watchdog/watchdog0/state')).toBe('active');
    // With panic=0 the kernel does not restart by itself.
    await ssh('sudo sysctl kernel.panic=0; logger -p warning the shed is on fire');
    await ssh('sudo grep -q "on fire" /data/log/warnings.log');
    vm.letWatchdogReset(true);
    vm.ssh('echo c | sudo tee /proc/sysrq-trigger').catch(() => {});
    await eventually('the watchdog', () => vm.starts.length > 1);
    vm.letWatchdogReset(false);
    const { last_crash } = await eventually('the state', () => callAdmin(vm, adminKey, 'update'));
    expect(last_crash.cause).toBe('a kernel panic: sysrq triggered crash');
    expect(last_crash.log.join('\n')).toMatch(/the shed is on fire.*Kernel panic/s);
  });

  test('writes its report when it has no network and systemd stops in emergency mode', async () => {
    await plugIn('virt', { hasNetwork: false, kernelArguments: 'systemd.mount-extra=none:/mnt:no-such-type' });
    expect(await reportWith(/could not start mnt\.mount/)).toMatch(/NOT RUNNING.*Addresses +NONE/s);
  });

  test('writes its report when its root does not mount', async () => {
    await vm.cutPower();
    const mend = card.damagePartition(2);
    await plugIn('virt');
    expect(await reportWith(/DID NOT START/)).toContain('could not be read from the card');
    await eventually('another try', () => vm.starts.length > 1);
    await vm.cutPower();
    mend();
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
