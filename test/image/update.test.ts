// One card lives through these updates in order, with numbered traffic all the while.

import { execFileSync } from 'node:child_process';
import { mkdirSync, openAsBlob, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { sendBundle } from '../../src/features/updates/send-bundle.ts';
import type { UpdateState } from '../../src/features/updates/shapes.ts';
import { runCli } from '../support/gateway-process.ts';
import { card, flashCard, powerOn, publicSshKey, reportWith, ssh, vm } from './board.ts';
import { BUNDLE, makeBundle, packRoot, signingKey, unpackRoot } from './bundles.ts';
import { addLogin, callAdmin, missingFromQueue, SteadyTraffic } from './device.ts';
import { eventually } from './patience.ts';

const KEY = 'admin-key-for-the-updates';
const LONG = 1800;
let traffic: SteadyTraffic;

const state = () => eventually('the state', (): Promise<UpdateState> => callAdmin(vm, KEY, 'update'), LONG);
const confirmedSlot = () => /^os_prefix=system-(.)/m.exec(card.read('config.txt'))[1];
const idleSlot = () => (confirmedSlot() === 'a' ? 'b' : 'a');

/** Runs the command, as from a laptop, until it has an outcome. */
async function update(file: string, ...flags: string[]) {
  const before = vm.starts.length;
  const began = performance.now();
  const result = await runCli(['update', file, '--url', vm.url, '--key', KEY, ...flags]);
  console.log(
    `${file.split('/').at(-1)}: ${Math.round((performance.now() - began) / 1000)} s, ${result.stdout.split('\n')[0]}`,
  );
  return { ...result, starts: vm.starts.slice(before) };
}

async function expectRollback(file: string, cause: RegExp) {
  const [confirmed, idle] = [confirmedSlot(), idleSlot()];
  const result = await update(file);
  expect(result).toMatchObject({ code: 1, starts: [`${idle} on trial`, confirmed] });
  expect(result.stdout).toMatch(/^Rolled back 99\.0\.0/);
  expect(result.stdout).toMatch(cause);
  expect(confirmedSlot()).toBe(confirmed);
  await traffic.flows();
}

beforeAll(async () => {
  flashCard('updates');
  card.fillIn({ admin_key: KEY, ssh_key: publicSshKey() });
  await powerOn('virt');
  await addLogin(vm, KEY);
  traffic = new SteadyTraffic(() => vm);
  await traffic.flows();
});

afterAll(() => traffic?.stop());

describe('a bundle is refused, with no restart', () => {
  let small: string;
  const hollow = (name: string, variant = {}) => makeBundle(card.folder, name, { isHollow: true, ...variant });
  const changed = (name: string, change: (bytes: Buffer) => Buffer) => {
    writeFileSync(join(card.folder, name), change(readFileSync(small)));
    return join(card.folder, name);
  };
  const withoutSignature = (bytes: Buffer) => bytes.subarray(0, -8 - Number(bytes.readBigUInt64BE(bytes.length - 8)));
  beforeAll(() => {
    small = hollow('small');
  });

  test.each([
    ['unsigned', () => changed('unsigned', withoutSignature), /not a signed bundle/],
    ['cut short', () => changed('short', (bytes) => bytes.subarray(0, 50_000)), /cut short/],
    ['damaged', () => changed('damaged', (bytes) => bytes.fill('x', 20_000, 20_004)), /it is damaged/],
    ['foreign', () => hollow('foreign', { keys: signingKey(join(card.folder, 'keys')) }), /not signed with the key/],
    ['older', () => hollow('older', { version: '0.0.1' }), /older than the running.*--allow-older/],
  ])('if it is %s', async (_, file, cause) => {
    const before = [card.list(), card.read('tryboot.txt')];
    expect(await update(file())).toMatchObject({ code: 1, stdout: expect.stringMatching(cause), starts: [] });
    expect([card.list(), card.read('tryboot.txt')]).toEqual(before);
  });

  test("and the gateway's user has no other way to RAUC or the boot drive", async () => {
    const call = 'busctl call de.pengutronix.rauc / de.pengutronix.rauc.Installer GetPrimary 2>&1 || true';
    expect(await ssh(`sudo -u edgebridge ${call}`)).toMatch(/Access denied/);
    expect(await ssh('sudo -u edgebridge ls /boot/firmware 2>&1 || true')).toMatch(/Permission denied/);
  });
});

test('a good update is installed while the gateway serves, tried, and confirmed', async () => {
  const updating = update(BUNDLE);
  await eventually('the install', async () => (await state()).update?.stage === 'installing', LONG, 3000);
  traffic.takeLongestWait();
  await eventually('its end', async () => (await state()).update.percent >= 99, LONG, 1000);
  const gap = traffic.takeLongestWait();
  console.log(`the longest wait for an acknowledgement during the install: ${Math.round(gap)} ms`);
  expect(vm.starts).toEqual(['a']);

  await eventually('the trial', async () => (await state()).update.stage === 'on_trial', LONG);
  expect(confirmedSlot()).toBe('a');
  expect(await ssh('sudo ls /var/lib/edgebridge')).toContain('store.keep-format');
  await expect(callAdmin(vm, KEY, 'update/uploads', { bytes: 1 })).rejects.toThrow('409');

  expect(await updating).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Updated to/),
    starts: ['b on trial'],
  });
  expect(confirmedSlot()).toBe('b');
  expect(await ssh('findmnt -no SOURCE /; sudo ls /var/lib/edgebridge /data/update')).toMatch(
    /^\/dev\/vda3(?!.*(keep-format|raucb))/s,
  );
  expect(await state()).toMatchObject({ running: { name: 'b' }, idle: { name: 'a', release: expect.anything() } });
});

describe('the box goes back by itself, and says why, from a system', () => {
  test('whose gateway crashes', async () => {
    const root = unpackRoot(card.folder);
    writeFileSync(
      join(root, 'usr/lib/edgebridge/dist/edgebridge.js'),
      '#!/usr/bin/env node\nthrow new Error("a broken build");',
    );
    const bundle = makeBundle(card.folder, 'crashing', { root: packRoot(root) });
    await expectRollback(bundle, /its gateway crashed.*Error: a broken build/s);
    expect(await reportWith(/Rolled back/)).toContain('its gateway crashed');
  });

  test('whose root does not mount', () =>
    expectRollback(makeBundle(card.folder, 'unmountable'), /its files could not be read from the card/));

  test('whose kernel panics', () => {
    const root = join(card.folder, 'no-init');
    for (const folder of ['dev', 'proc', 'run', 'sys', 'sbin']) mkdirSync(join(root, folder), { recursive: true });
    writeFileSync(join(root, 'sbin/init'), 'no program', { mode: 0o755 });
    execFileSync('mknod', [join(root, 'dev/console'), 'c', '5', '1']);
    return expectRollback(
      makeBundle(card.folder, 'panicking', { root: packRoot(root) }),
      /its kernel panicked: Attempted to kill init/,
    );
  });

  test('that hangs before it has a root', async () => {
    const bundle = makeBundle(card.folder, 'hanging', { kernelArguments: 'rootdelay=9999 i6300esb.heartbeat=20' });
    const rollback = expectRollback(bundle, /it never started/);
    await eventually('the trial', () => vm.starts.at(-1).endsWith('on trial'), LONG);
    vm.letWatchdogReset(true);
    await eventually('the reset', () => !vm.starts.at(-1).endsWith('on trial'), LONG);
    vm.letWatchdogReset(false);
    await rollback;
  });
});

describe('the box works after a power cut', () => {
  // Until the new system has to run, a small one that cannot run shows as much as the real one, and takes far less time.
  const ROOT_BYTES = 96 << 20;
  const bundles = { hollow: '', small: '', real: BUNDLE };
  let sent = 0;
  beforeAll(() => {
    bundles.hollow = makeBundle(card.folder, 'hollow', { rootBytes: ROOT_BYTES, isHollow: true });
    bundles.small = makeBundle(card.folder, 'kernel-alone');
  });

  // Each of these is called before the update, and returns the test of whether the moment has come.
  const uploaded = (share: number) => () => () => sent > share;
  const written = (share: number) => () =>
    card.watchPartition(idleSlot() === 'a' ? 2 : 3, Math.floor(share * ROOT_BYTES));
  const stage = (name: string) => () => async () => (await callAdmin(vm, KEY, 'update')).update.stage === name;
  function bootFilesWritten() {
    const hasRoot = written(0.99)();
    return () => hasRoot() && card.isBootDriveBeingWritten;
  }
  function trialWithTraffic() {
    const isOnTrial = stage('on_trial')();
    return async () => (await isOnTrial()) && traffic.flows();
  }

  test.each([
    ['early in the upload', 'hollow', uploaded(0.2), undefined],
    ['as the upload ends', 'hollow', uploaded(0.8), undefined],
    ['while the bundle is checked', 'hollow', stage('installing'), 'failed'],
    ['early in the writing of the root', 'hollow', written(0.1), 'failed'],
    ['late in the writing of the root', 'hollow', written(0.8), 'failed'],
    ['while the boot drive is written', 'hollow', bootFilesWritten, 'failed'],
    ['during the restart', 'small', () => () => vm.screen.includes('tryboot flag'), 'rolled_back'],
    ['as the new kernel starts', 'small', () => () => vm.starts.length > 1, 'rolled_back'],
    ['during the trial', 'real', trialWithTraffic, 'rolled_back'],
    ['at the moment of confirmation', 'real', () => () => confirmedSlot() !== vm.starts[0], 'confirmed'],
  ] as const)('%s', async (_, size, watch, outcome) => {
    if (vm.starts.length > 1) await powerOn('virt');
    const [confirmed, idle, { update: last }] = [confirmedSlot(), idleSlot(), await state()];
    const [powered, isTime] = [vm, watch()];
    sent = 0;
    const requested = sendBundle(await openAsBlob(bundles[size]), {
      call: (method, path, body) => callAdmin(powered, KEY, path.slice(1), body, method),
      isRefusal: () => !powered.isOn,
      onProgress: ({ received, bytes }) => {
        sent = received / bytes;
      },
    }).then(({ id }) => outcome && callAdmin(powered, KEY, `update/uploads/${id}/install`, {}));
    const id = outcome ? (await requested).id : last?.id;
    requested.catch(() => {});
    await eventually('the moment', isTime, LONG, size === 'real' ? 500 : 100);

    await powerOn('virt');
    await traffic.flows();
    expect(vm.starts).toEqual([outcome === 'confirmed' ? idle : confirmed]);
    const { update } = await state();
    expect([update?.id, update?.stage]).toEqual([id, outcome ?? last?.stage]);
    expect((await callAdmin(vm, KEY, 'status')).health).toEqual({ status: 'ok', causes: [] });
    expect(await ssh('sudo find /data -name "*.raucb" -o -name store.keep-format')).toBe('');
  });
});

test('every message that was acknowledged meanwhile is there', async () => {
  traffic.stop();
  expect(await missingFromQueue(vm, traffic.acknowledged)).toBe(0);
});
