// What the box remembers of its updates and crashes, and the view of it that the gateway serves.
import type { Release, Slot, SystemState, Update } from '../../../src/features/updates/shapes.ts';
import { type Box, RUN } from '../box.ts';
import type { Baseline } from './baseline.ts';

export const UPDATE_FOLDER = '/data/update';
export const SYSTEM_STATE = `${RUN}/system.json`;
export const ON_TRIAL = `${RUN}/on-trial`;
/** early-init makes it, so it tells that the new system's root was mounted. */
export const TRIAL_BEGAN = `${UPDATE_FOLDER}/trial-began`;
const RECORD = `${UPDATE_FOLDER}/record.json`;

export type SlotName = Slot['name'];

/** Both the system before an update and the one after it read this, so fields may only be added. */
export interface UpdateRecord extends Pick<SystemState, 'update' | 'last_crash'> {
  releases: Partial<Record<SlotName, Release>>;
  /** The slot that the update was written to, and what worked before it. */
  trial?: { slot: SlotName; baseline: Baseline };
  /** Why the new system gave up, in its own words. */
  verdict?: Pick<Update, 'cause' | 'log'>;
}

export function runningSlot(box: Box): SlotName {
  return /\brauc\.slot=b\b/.test(box.readText('/proc/cmdline')) ? 'b' : 'a';
}

export function idleSlot(box: Box): SlotName {
  return runningSlot(box) === 'a' ? 'b' : 'a';
}

export function runningRelease(box: Box): Release {
  return JSON.parse(box.readText('/usr/lib/edgebridge-image/release.json'));
}

export function readRecord(box: Box): UpdateRecord {
  try {
    return { releases: {}, ...JSON.parse(box.readText(RECORD)) };
  } catch {
    // Only history is lost: config.txt says which slot is confirmed.
    return { releases: {} };
  }
}

/** Shows a record to the gateway, with no write to the card. */
export function publish(box: Box, { releases, update, last_crash }: UpdateRecord): void {
  const state: SystemState = {
    running: { name: runningSlot(box), release: runningRelease(box) },
    idle: { name: idleSlot(box), release: releases[idleSlot(box)] },
    update,
    last_crash,
  };
  box.save(SYSTEM_STATE, JSON.stringify(state), 0o644);
}

export function saveRecord(box: Box, record: UpdateRecord): void {
  try {
    box.save(RECORD, JSON.stringify(record), 0o600);
  } finally {
    publish(box, record);
  }
}

/** The record with its update at a new stage. */
export function atStage(record: UpdateRecord, stage: Update['stage'], details: Partial<Update> = {}): UpdateRecord {
  const { id = '', release } = record.update ?? {};
  return { ...record, update: { id, release, stage, at: new Date().toISOString(), ...details } };
}
