// Runs as root, on the gateway's request. Neither the request nor the bundle is trusted: only RAUC's signature check is.
import { lstatSync, renameSync, rmSync } from 'node:fs';
import { describeError } from '../../../src/core/errors.ts';
import { BUNDLE_FILE, type InstallRequest } from '../../../src/features/updates/installer-files.ts';
import { describeRelease } from '../../../src/features/updates/progress.ts';
import type { Release, Update } from '../../../src/features/updates/shapes.ts';
import type { Box } from '../box.ts';
import { takeBaseline } from './baseline.ts';
import {
  atStage,
  idleSlot,
  ON_TRIAL,
  publish,
  readRecord,
  runningRelease,
  runningSlot,
  saveRecord,
  TRIAL_BEGAN,
  UPDATE_FOLDER,
  type UpdateRecord,
} from './record.ts';

/** edgebridge-update.service has moved it here. */
const REQUEST = `${UPDATE_FOLDER}/request`;
const BUNDLE = `${UPDATE_FOLDER}/bundle.raucb`;
/** The state folder, by the mount that the update folder is on too. */
const UPLOADED = `/data/state/${BUNDLE_FILE}`;
const MAX_REQUEST_BYTES = 1024;
const PROGRESS = /^\s*(\d+)% (.*)/;

/** The bundle is at fault, and nothing has been changed. */
class Refused extends Error {}

class Older extends Refused {}

function readRequest(box: Box): InstallRequest {
  const file = lstatSync(box.path(REQUEST));
  const request = file.isFile() && file.size <= MAX_REQUEST_BYTES ? JSON.parse(box.readText(REQUEST)) : {};
  if (typeof request.id !== 'string') throw new Error('the request for an update is not valid');
  return { id: request.id, allow_older: request.allow_older === true };
}

export function isOlder(release: Release, than: Release): boolean {
  const compare = new Intl.Collator('en', { numeric: true }).compare;
  // 1.0.0-rc.1 comes before 1.0.0.
  const key = ({ version }: Release): string => (version.includes('-') ? version.replace('-', ' 0 ') : `${version} 1`);
  return (compare(key(release), key(than)) || Date.parse(release.built) - Date.parse(than.built)) < 0;
}

function checkBundle(box: Box): Release {
  if (!lstatSync(box.path(BUNDLE)).isFile()) throw new Refused('it is not a file');
  const { ok, output, errors } = box.run('rauc', ['info', '--output-format=json', box.path(BUNDLE)]);
  if (!ok && /Verify error:/.test(errors)) {
    throw new Refused("it was not signed with the key that this box's image was built with");
  }
  if (!ok && /signature verification failed/.test(errors))
    throw new Refused('it is damaged. Copy or download it again');
  if (!ok) {
    const detail = errors.split('\n').at(-1)?.replaceAll(box.path(BUNDLE), 'the file');
    throw new Refused(`it is not a signed bundle, or is damaged or cut short (${detail})`);
  }
  const { compatible, version, build } = JSON.parse(output);
  const own = /^compatible=(.*)/m.exec(box.readText('/etc/rauc/system.conf'))?.[1];
  if (compatible !== own) throw new Refused(`it is for "${compatible}", and this box is "${own}"`);
  if (!version || Number.isNaN(Date.parse(build))) throw new Refused('it does not say which version it is');
  return { version, built: new Date(build).toISOString() };
}

async function writeIdleSlot(box: Box, onProgress: (percent: number, isWriting: boolean) => void): Promise<void> {
  const { ok, output, errors } = await box.follow('rauc', ['install', box.path(BUNDLE)], (line) => {
    const [, percent, step = ''] = PROGRESS.exec(line) ?? [];
    if (percent) onProgress(Number(percent), step.startsWith('Updating slots'));
  });
  if (!ok) throw new Error(/^LastError: (.*)/m.exec(`${output}\n${errors}`)?.[1] ?? errors);
}

function askForTrialStart(box: Box): void {
  const { ok, errors } = box.run('modprobe', ['tryboot']);
  if (!ok) throw new Error(`the board's firmware did not take the request for a trial start (${errors})`);
  box.mustRun('systemctl', ['--no-block', 'reboot']);
}

function outcomeOf(box: Box, error: unknown): [Update['stage'], Partial<Update>] {
  const cause = describeError(error);
  if (error instanceof Refused) return ['refused', { cause, older: error instanceof Older || undefined }];
  return ['failed', { cause, log: box.journal('--unit=rauc', '--lines=10') }];
}

export async function installUpdate(box: Box): Promise<void> {
  const { id, allow_older } = readRequest(box);
  // The idle slot is the one to go back to.
  if (box.exists(ON_TRIAL)) throw new Error('an update was asked for while the last one is on trial');
  let record: UpdateRecord = readRecord(box);
  const save = (next: UpdateRecord): void => {
    record = next;
    saveRecord(box, record);
  };

  try {
    save(atStage({ ...record, trial: undefined, verdict: undefined }, 'checking', { id, release: undefined }));
    renameSync(box.path(UPLOADED), box.path(BUNDLE));
    const [release, running, slot] = [checkBundle(box), runningRelease(box), idleSlot(box)];
    record = atStage(record, 'checking', { release });
    if (!allow_older && isOlder(release, running)) {
      // It stays with the gateway, so that it need not be sent again.
      renameSync(box.path(BUNDLE), box.path(UPLOADED));
      throw new Older(`it is older than the running ${describeRelease(running)}`);
    }

    save(atStage(record, 'installing', { percent: 0 }));
    const others = { [runningSlot(box)]: running };
    await writeIdleSlot(box, (percent, isWriting) => {
      if (isWriting && record.releases[slot]) save({ ...record, releases: others });
      publish(box, atStage(record, 'installing', { percent }));
    });
    rmSync(box.path(BUNDLE));
    box.remove(TRIAL_BEGAN);
    const trial = { slot, baseline: takeBaseline(box) };
    save(atStage({ ...record, releases: { ...others, [slot]: release }, trial }, 'restarting'));
    askForTrialStart(box);
  } catch (error) {
    save(atStage(record, ...outcomeOf(box, error)));
  }
}

/** After the installer has ended, however it ended, and at each boot. */
export function endInstall(record: UpdateRecord, cause: string): UpdateRecord {
  const stage = record.update?.stage;
  return stage === 'checking' || stage === 'installing' ? atStage(record, 'failed', { cause }) : record;
}
