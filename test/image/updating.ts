// A box that takes updates, with numbered traffic all the while.

import { afterAll, expect } from 'vitest';
import type { UpdateState } from '../../src/features/updates/shapes.ts';
import { card, flashCard, powerOn, publicSshKey, vm } from './board.ts';
import { addLogin, callAdmin, missingFromQueue, SteadyTraffic } from './device.ts';
import { eventually } from './patience.ts';

export const KEY = 'admin-key-for-the-updates';
export const LONG = 1800;
export let traffic: SteadyTraffic;

export const state = () => eventually('the state', (): Promise<UpdateState> => callAdmin(vm, KEY, 'update'), LONG);
export const confirmedSlot = () => /^os_prefix=system-(.)/m.exec(card.read('config.txt'))[1];
export const idleSlot = () => (confirmedSlot() === 'a' ? 'b' : 'a');

export async function startWithTraffic(name: string) {
  flashCard(name);
  card.fillIn({ admin_key: KEY, ssh_key: publicSshKey() });
  await powerOn('virt');
  await addLogin(vm, KEY);
  traffic = new SteadyTraffic(() => vm);
  await traffic.flows();
}

export async function expectNothingLost() {
  traffic.stop();
  expect(await missingFromQueue(vm, traffic.acknowledged)).toBe(0);
}

afterAll(() => traffic?.stop());
