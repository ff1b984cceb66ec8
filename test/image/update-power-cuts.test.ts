// One card lives through these power cuts in order, each at a later moment of an update.

import { openAsBlob } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { sendBundle } from '../../src/features/updates/send-bundle.ts';
import { card, powerOn, ssh, vm } from './board.ts';
import { BUNDLE, makeBundle } from './bundles.ts';
import { callAdmin } from './device.ts';
import { eventually } from './patience.ts';
import { confirmedSlot, expectNothingLost, idleSlot, KEY, LONG, startWithTraffic, state, traffic } from './updating.ts';

beforeAll(() => startWithTraffic('power-cuts'));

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

test('every message that was acknowledged meanwhile is there', expectNothingLost);
