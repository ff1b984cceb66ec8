// The installer and the trial, with RAUC and systemd played by the test. test/image runs the real ones.
import { readFileSync, statSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { installUpdate, isOlder } from '../../image/setup/update/install.ts';
import { judgeTrial } from '../../image/setup/update/trial.ts';
import { systemState } from '../../src/features/updates/shapes.ts';
import { folderBox, gatewayStatus, KEEP_FORMAT, RELEASE } from './folder-box.ts';

const UPLOADED = '/data/state/update.raucb';
const REBOOT = 'systemctl --no-block reboot';
const CONFIRM = '/usr/lib/edgebridge-image/select-slot set-state b good';
const COMPATIBLE = /^compatible=(.*)/m.exec(readFileSync('image/bundle/manifest.raucm', 'utf8'))[1];
const NEXT = { version: '1.10.0', built: '2029-01-01T00:00:00.000Z' };
const UPLINK = { kind: 'session', id: 'central', state: 'up' };

function runningBox() {
  const card = folderBox();
  const { box, write, outputs } = card;
  card.boot();
  const state = () => systemState.parse(JSON.parse(card.read('/run/edgebridge-image/system.json')));

  async function install(manifest = {}, allow_older = false) {
    if (!box.exists(UPLOADED)) write(UPLOADED, 'a bundle');
    write('/data/update/request', JSON.stringify({ id: 'one', allow_older }));
    outputs['rauc info'] ??= JSON.stringify({
      compatible: COMPATIBLE,
      version: NEXT.version,
      build: NEXT.built,
      ...manifest,
    });
    outputs['rauc install'] ??= '  0% Installing\n 40% Updating slots\n100% Installing done.';
    await installUpdate(box);
    return state().update;
  }

  /** Resolves to the seconds that the trial took. */
  async function runTrial(service: (seconds: number) => object = () => ({})) {
    let seconds = 0;
    const tick = async (ms: number) => {
      seconds += ms / 1000;
      write('/proc/uptime', `${seconds} 0`);
      const healthy = { ActiveState: 'active', NRestarts: 0, ActiveEnterTimestampMonotonic: 0 };
      const properties = { ...healthy, WatchdogTimestampMonotonic: seconds * 1e6, ...service(seconds) };
      outputs['systemctl show'] = Object.entries(properties)
        .map((pair) => pair.join('='))
        .join('\n');
    };
    card.boot({ slot: 'b', onTrial: true });
    expect(state().update.stage).toBe('on_trial');
    await tick(0);
    await judgeTrial(box, tick);
    return seconds;
  }
  return { ...card, state, install, runTrial };
}

test('a good update is tried, and confirmed after a minute of routing', async () => {
  const { box, commands, state, install, runTrial, boot } = runningBox();
  expect(state()).toEqual({ running: { name: 'a', release: RELEASE }, idle: { name: 'b' } });
  expect(await install()).toMatchObject({ id: 'one', stage: 'restarting', release: NEXT });
  expect(commands.slice(-2)).toEqual(['modprobe tryboot', REBOOT]);
  expect(box.list('/data/state')).toEqual([]);

  expect(await runTrial()).toBe(60);
  expect(commands.at(-1)).toBe(CONFIRM);
  expect(box.exists(KEEP_FORMAT)).toBe(false);
  expect(state()).toMatchObject({ idle: { name: 'a', release: RELEASE }, update: { id: 'one', stage: 'confirmed' } });

  const written = () => statSync(box.path('/data/update/record.json')).ino;
  const before = written();
  boot({ slot: 'b' });
  expect(written()).toBe(before);
});

describe('a bundle is refused, and nothing is switched', () => {
  const failing = (errors: string) => () => ({ ok: false, errors });
  test.each([
    [
      'not signed with the key',
      { 'rauc info': failing('signature verification failed: Verify error: self-signed') },
      {},
    ],
    ['damaged or cut short (Signature size is 0)', { 'rauc info': failing('Signature size is 0') }, {}],
    [
      'it is damaged',
      { 'rauc info': failing('signature verification failed: error:1700009E:CMS routines::verification failure') },
      {},
    ],
    ['it is for "toaster"', {}, { compatible: 'toaster' }],
    ['which version', {}, { build: null }],
  ])('%s', async (cause, programs, manifest) => {
    const { outputs, commands, install } = runningBox();
    Object.assign(outputs, programs);
    expect(await install(manifest)).toMatchObject({ stage: 'refused', cause: expect.stringContaining(cause) });
    expect(commands.join()).not.toMatch(/tryboot|reboot/);
  });

  test('if it is a link to another file', async () => {
    const { box, write, commands, install } = runningBox();
    write('/data/state/other', '');
    symlinkSync(box.path('/data/settings.json'), box.path(UPLOADED));
    expect(await install()).toMatchObject({ stage: 'refused', cause: 'it is not a file' });
    expect(commands.join()).not.toContain('rauc');
  });

  test('if it is older, until that is allowed', async () => {
    const { box, install } = runningBox();
    expect(await install({ version: '1.1.9' })).toMatchObject({ stage: 'refused', older: true });
    expect(box.exists(UPLOADED)).toBe(true);
    expect(await install({}, true)).toMatchObject({ stage: 'restarting', release: { version: '1.1.9' } });
  });
});

test('releases are ordered by version, and then by the time of their build', () => {
  const releases = ['0.9.0 2031', '0.10.0-rc.2 2030', '0.10.0-rc.10 2030', '0.10.0 2028', '0.10.0 2029', '1.0.0 2020']
    .map((text) => text.split(' '))
    .map(([version, year]) => ({ version, built: `${year}-01-01T00:00:00Z` }));
  for (const [i, one] of releases.entries()) {
    expect(releases.map((other) => isOlder(one, other))).toEqual(releases.map((_, j) => i < j));
  }
});

test('firmware that takes no trial request fails the update, with no restart', async () => {
  const { outputs, commands, install } = runningBox();
  outputs.modprobe = () => ({ ok: false, errors: 'No such device' });
  expect(await install()).toMatchObject({ stage: 'failed', cause: expect.stringContaining('firmware did not take') });
  expect(commands).not.toContain(REBOOT);
});

test('nothing is installed during a trial, when the idle slot is the way back', async () => {
  const { commands, boot, install } = runningBox();
  await install();
  boot({ slot: 'b', onTrial: true });
  await expect(install()).rejects.toThrow('on trial');
  expect(commands.join()).not.toContain('rauc');
});

describe('a trial is given up, and the system before says why', () => {
  const refusal = { code: 'config_refused', message: 'a new config was refused' };
  const down = { ...UPLINK, state: 'down', cause: 'bad certificate' };
  test.each([
    ['its gateway crashed or hung 3 times', 15, (seconds) => ({ NRestarts: seconds / 5 }), {}],
    ['its gateway did not start', 600, () => ({ ActiveState: 'activating' }), {}],
    ['its gateway did not pass messages', 600, () => ({ WatchdogTimestampMonotonic: 0 }), {}],
    ['eth0 got no address', 600, undefined, { ip: '2: eth0    inet 169.254.1.2/16' }],
    [refusal.message, 600, undefined, { 'edgebridge status': gatewayStatus({ health: { causes: [refusal] } }) }],
    [
      'session central no longer connects: bad certificate',
      600,
      undefined,
      { 'edgebridge status': gatewayStatus({ parts: [down] }) },
    ],
  ])('%s', async (cause, seconds, service, programs) => {
    const { box, outputs, commands, state, install, runTrial, boot } = runningBox();
    outputs['edgebridge status'] = gatewayStatus({ parts: [UPLINK] });
    await install();
    Object.assign(outputs, programs, { 'journalctl --priority': 'a warning' });
    expect(await runTrial(service)).toBe(seconds);
    expect(commands.at(-1)).toBe(REBOOT);
    expect(commands).not.toContain(CONFIRM);
    expect(box.exists(KEEP_FORMAT)).toBe(true);
    expect(boot()).toContain(cause);
    expect(state().update).toMatchObject({ id: 'one', stage: 'rolled_back', cause, log: ['a warning'] });
  });

  test('but not for what was broken before the update', async () => {
    const { outputs, commands, install, runTrial } = runningBox();
    outputs['edgebridge status'] = gatewayStatus({ health: { causes: [refusal] }, parts: [down] });
    outputs.ip = '';
    await install();
    await runTrial();
    expect(commands.at(-1)).toBe(CONFIRM);
  });
});

describe('a trial that ends with no word of its own', () => {
  const report = 'edgebridge: THE SYSTEM DID NOT START\n\nIts files could not be read from the card: Failed to mount.';
  test.each([
    ['it never started', {}],
    ['its files could not be read from the card: Failed to mount', { '/boot/firmware/edgebridge-report.txt': report }],
    ['its kernel panicked: Oops', { '/sys/fs/pstore/dmesg-ramoops-0': '<0>[ 1.0] Kernel panic - not syncing: Oops' }],
    ['a power cut, or a hang', { '/data/update/trial-began': '', '/data/log/running': '' }],
    ['the box was restarted', { '/data/update/trial-began': '' }],
  ])('is rolled back with "%s"', async (cause, files) => {
    const { write, state, install, boot } = runningBox();
    await install();
    for (const [path, text] of Object.entries(files)) write(path, text);
    boot();
    expect(state().update).toMatchObject({ stage: 'rolled_back', cause: expect.stringContaining(cause) });
  });

  test('is not taken for the trial before it', async () => {
    const { state, install, runTrial, boot } = runningBox();
    await install();
    await runTrial();
    await install();
    boot({ slot: 'b' });
    expect(state().update).toMatchObject({ stage: 'rolled_back', cause: expect.stringContaining('it never started') });
  });

  test('counts as confirmed if its slot then starts as the confirmed one', async () => {
    const { state, install, boot } = runningBox();
    await install();
    boot({ slot: 'b', onTrial: true });
    boot({ slot: 'b' });
    expect(state().update.stage).toBe('confirmed');
  });
});

test('an install that loses power has failed', async () => {
  const { write, read, outputs, state, install, boot } = runningBox();
  let onCard = '';
  outputs['rauc install'] = () => {
    onCard = read('/data/update/record.json');
    return {};
  };
  await install();
  write('/data/update/record.json', onCard);
  boot();
  expect(state().update).toMatchObject({ stage: 'failed', cause: expect.stringContaining('lost power') });
});

test('the last warnings before a sudden stop are kept through later clean starts', () => {
  const { write, state, boot } = runningBox();
  write('/data/log/warnings.log', 'before a clean stop\n');
  boot();
  expect(state().last_crash).toBeUndefined();
  write('/data/log/warnings.log', 'first\nlast\n');
  write('/data/log/running', '');
  boot();
  boot();
  expect(state().last_crash).toMatchObject({ cause: expect.stringContaining('power cut'), log: ['first', 'last'] });
});
