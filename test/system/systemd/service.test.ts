// One machine lives through these tests in order, from install to purge.

import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { dependencies } from '../../../package.json';
import { bootContainer } from './container.ts';

const CONFIG = '/etc/edgebridge/bridge.yaml';
const PATIENCE = { timeout: 60_000, interval: 250 };
const HOST_ARCH = execFileSync('dpkg', ['--print-architecture']).toString().trim();
const out = mkdtempSync(join(tmpdir(), 'edgebridge-deb-'));
let machine: Awaited<ReturnType<typeof bootContainer>>;

const sh = (command: string, input?: string | Buffer) => machine.sh(command, input);
const show = (property: string) => sh(`systemctl show edgebridge --value -p ${property}`);
const status = async () => JSON.parse(await sh('edgebridge status --json || true'));

function buildPackage(arch: string, revision = 1) {
  const args = ['--no-build', '--out', out, '--revision', `${revision}`, arch];
  return execFileSync('scripts/package.sh', args, { stdio: 'pipe' }).toString().trim();
}

function install(revision: number) {
  return sh('cat >/root/new.deb; dpkg --install /root/new.deb', readFileSync(buildPackage(HOST_ARCH, revision)));
}

async function httpStatus(path: string, port = 8080) {
  const script = `fetch('http://127.0.0.1:${port}${path}').then((reply) => { console.log(reply.status); process.exit(); })`;
  return Number(await sh('node', script));
}

async function restarted(oldPid: string) {
  await vi.waitFor(async () => {
    expect(await show('MainPID')).not.toBe(oldPid);
    expect(await show('SubState')).toBe('running');
  }, PATIENCE);
  expect(await httpStatus('/api/v1/monitor/ready')).toBe(200);
}

beforeAll(async () => {
  machine = await bootContainer();
}, 600_000);

afterAll(async () => {
  await machine?.stop();
  rmSync(out, { recursive: true });
});

test.each([
  ['arm64', 'arm64', 183],
  ['amd64', 'x64', 62],
])('the %s package has its own native binaries, no others, and no development tools', (arch, cpu, elfMachine) => {
  const folder = join(out, arch);
  execFileSync('dpkg-deb', ['--extract', buildPackage(arch), folder]);
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  const binaries = files.filter((file) => file.endsWith('.node'));
  expect(binaries.join()).toContain(`uws_linux_${cpu}_115.node`);
  expect(binaries.join()).toContain(`lmdb-linux-${cpu}/`);
  for (const binary of binaries) expect(readFileSync(join(folder, binary)).readUInt16LE(18), binary).toBe(elfMachine);
  expect(files.filter((file) => /node_modules\/(vitest|typescript|esbuild|rolldown)$/.test(file))).toEqual([]);
});

test('a package of another architecture, as every one is to 32-bit Raspberry Pi OS, is refused and changes nothing', async () => {
  const foreign = readFileSync(buildPackage(HOST_ARCH === 'arm64' ? 'amd64' : 'arm64'));
  await expect(sh('cat >/root/foreign.deb; dpkg --install /root/foreign.deb', foreign)).rejects.toThrow(
    /package architecture .* does not match system/,
  );
  expect(await sh('find /etc /usr /var -name "*edgebridge*"; grep edgebridge /etc/passwd || true')).toBe('');
});

test('installing starts the gateway for the LAN, as its own user, with keys of its own', async () => {
  await install(1);
  expect(await sh('systemctl is-enabled edgebridge; systemctl is-active edgebridge')).toBe('enabled\nactive');
  expect(await sh(`stat -c %U /proc/${await show('MainPID')}`)).toBe('edgebridge');
  expect(await show('StatusText')).toMatch(/^Running/);
  expect(await sh(`stat -c '%U %a' ${CONFIG} /var/lib/edgebridge/admin.key`)).toBe('edgebridge 640\nedgebridge 600');
  expect((await status()).listeners).toMatchObject({ http: '0.0.0.0:8080', mqtt: '0.0.0.0:1883' });
  // Something that the sandbox forbids would show as a warning.
  expect(await sh('journalctl --unit=edgebridge --priority=warning --output=cat')).toBe('');

  const [, key] = /api_key: "([0-9a-f]{48})"/.exec(await sh(`cat ${CONFIG}`));
  expect(await httpStatus('/events/all')).toBe(401);
  expect(await httpStatus(`/events/all?token=${key}`)).toBe(200);
  expect(await httpStatus(`/events/all?token=${key}`, 8081)).toBe(200);
  expect(await httpStatus('/')).toBe(200);
});

test('every dependency still loads from the trimmed package', async () => {
  const names = Object.keys(dependencies);
  const script = `for (const name of ${JSON.stringify(names)}) console.log(await import(name).then(() => name));`;
  expect(await sh('cd /usr/lib/edgebridge; node --input-type=module', script)).toBe(names.join('\n'));
});

test('the sandbox scores 2.0 or better', async () => {
  const [, score] = /exposure level.*: ([\d.]+)/.exec(await sh('systemd-analyze security edgebridge'));
  expect(Number(score)).toBeLessThanOrEqual(2);
});

test("systemd finds no fault in the service's or the image's units", async () => {
  const units = execFileSync('tar', ['-C', 'image/rootfs', '-c', 'usr']);
  await sh('mkdir /root/image; tar -C /root/image -x', units);
  // The image's programs are not on this machine, and need only exist.
  await sh('cp -r /root/image/usr/lib/edgebridge-image /usr/lib; ln -s /usr/bin/true /usr/sbin/wpa_supplicant');
  const verify = 'systemd-analyze verify --man=no edgebridge.service /root/image/usr/lib/systemd/system/* 2>&1';
  expect(await sh(verify)).toBe('');
});

test('reload applies a new file in the same process', async () => {
  const pid = await show('MainPID');
  await sh(`sed -i 's|/events/all|/events/renamed|' ${CONFIG}; systemctl reload edgebridge`);
  await vi.waitFor(async () => expect(await httpStatus('/events/renamed')).toBe(401), PATIENCE);
  await vi.waitFor(async () => expect(await show('ActiveState')).toBe('active'), PATIENCE);
  expect(await show('MainPID')).toBe(pid);
});

test('a bad file changes nothing, and shows in the status line and at warning priority', async () => {
  await sh(`cp ${CONFIG} /root/good.yaml; echo 'brokre: {}' >>${CONFIG}; systemctl reload edgebridge`);
  await vi.waitFor(async () => expect(await show('StatusText')).toMatch(/^Degraded/), PATIENCE);
  expect(await sh('journalctl --unit=edgebridge --priority=warning --output=cat')).toContain('config refused');
  await sh('systemctl restart edgebridge');
  expect(await httpStatus('/events/renamed')).toBe(401);
});

test('apply and backup work inside the sandbox', async () => {
  await sh("sed 's/^  id: edgebridge/  id: shed/' /root/good.yaml >/root/shed.yaml; edgebridge apply /root/shed.yaml");
  expect(await status()).toMatchObject({ id: 'shed', health: { status: 'ok' } });
  expect(await sh(`cat ${CONFIG}`)).toContain('id: shed');
  expect(await sh('edgebridge backup /root/shed.backup >/dev/null; stat -c %a /root/shed.backup')).toBe('600');
});

test("check and explain find the service's config", async () => {
  expect(await sh('edgebridge check')).toContain(`${CONFIG} is valid`);
  expect(await sh('edgebridge explain --topic shed')).toContain('/events/renamed');
});

test('a backup is restored as the manual says', async () => {
  await sh('edgebridge apply /root/good.yaml');
  await sh('systemctl stop edgebridge && edgebridge restore /root/shed.backup && systemctl start edgebridge');
  expect(await status()).toMatchObject({ id: 'shed', health: { status: 'ok' } });
});

test('a crash is followed by a restart, with no limit on how often', async () => {
  const pid = await show('MainPID');
  await sh(`kill -KILL ${pid}`);
  await restarted(pid);
  expect(await show('StartLimitIntervalUSec')).toBe('0');
});

test('the watchdog leaves a quiet gateway alone and restarts a hung one', async () => {
  await sh('systemctl edit --runtime --stdin edgebridge 2>&1', '[Service]\nWatchdogSec=6\n');
  await sh('systemctl restart edgebridge');
  const pid = await show('MainPID');
  const started = Number(await show('ActiveEnterTimestampMonotonic'));
  const fedFor = async () => Number(await show('WatchdogTimestampMonotonic')) - started;
  await vi.waitFor(async () => expect(await fedFor()).toBeGreaterThan(7_000_000), PATIENCE);
  expect(await show('MainPID')).toBe(pid);

  await sh(`kill -STOP ${pid}`);
  await restarted(pid);
  expect(await sh('journalctl --unit=edgebridge --output=cat')).toContain('Watchdog timeout');
  await sh('systemctl revert edgebridge 2>&1');
});

test('an upgrade restarts the gateway, and keeps config, key and logins', async () => {
  await sh('edgebridge user add greenhouse');
  const files = () => sh(`cat ${CONFIG} /var/lib/edgebridge/admin.key`);
  const [before, pid] = [await files(), await show('MainPID')];
  await install(2);
  await restarted(pid);
  expect(await sh("dpkg-query --show --showformat='$''{Version}' edgebridge")).toMatch(/-2$/);
  expect(await files()).toBe(before);
  expect(await sh('edgebridge user list')).toContain('greenhouse');
});

test('stopping is clean', async () => {
  await sh('systemctl stop edgebridge');
  expect([await show('Result'), await show('ExecMainStatus'), await show('ActiveState')]).toEqual([
    'success',
    '0',
    'inactive',
  ]);
});

test('an upgrade leaves a disabled service off', async () => {
  await sh('systemctl --quiet disable edgebridge; dpkg --install /root/new.deb');
  expect([await show('UnitFileState'), await show('ActiveState')]).toEqual(['disabled', 'inactive']);
});

test('removing keeps config and state, and purging deletes them', async () => {
  const left = () => sh('ls -d /etc/edgebridge /var/lib/edgebridge 2>/dev/null || true');
  await sh('systemctl start edgebridge; dpkg --remove edgebridge');
  expect(await show('ActiveState')).toBe('inactive');
  expect(await left()).toBe('/etc/edgebridge\n/var/lib/edgebridge');
  await sh('dpkg --purge edgebridge');
  expect(await left()).toBe('');
});
