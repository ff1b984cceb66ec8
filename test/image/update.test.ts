// One card lives through these updates in order, with numbered traffic all the while.

import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { runCli } from '../support/gateway-process.ts';
import { card, reportWith, ssh, vm } from './board.ts';
import { BUNDLE, makeBundle, packRoot, signingKey, unpackRoot } from './bundles.ts';
import { callAdmin } from './device.ts';
import { eventually } from './patience.ts';
import { confirmedSlot, expectNothingLost, idleSlot, KEY, LONG, startWithTraffic, state, traffic } from './updating.ts';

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

beforeAll(() => startWithTraffic('updates'));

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
  test('whose root does not mount', () =>
    expectRollback(makeBundle(card.folder, 'unmountable'), /its files could not be read from the card/));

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

test('every message that was acknowledged meanwhile is there', expectNothingLost);
