// At each boot: how did the last one end, and what has become of the update?
import type { Update } from '../../../src/features/updates/shapes.ts';
import { BOOT, type Box } from '../box.ts';
import { REPORT_FILE } from '../report.ts';
import { endInstall } from './install.ts';
import { atStage, ON_TRIAL, readRecord, runningSlot, saveRecord, TRIAL_BEGAN, type UpdateRecord } from './record.ts';

const WARNINGS = '/data/log/warnings.log';
const WAS_RUNNING = '/data/log/running';
/** What the kernel left in memory. It outlives a reset, but not a power cut. */
const PANIC_LOGS = '/sys/fs/pstore';
const MAX_LINES = 60;
const SUDDEN = 'a power cut, or a hang that the watchdog ended';

interface Ending {
  panic?: string;
  wasSudden: boolean;
  log: string[];
}

function takeEnding(box: Box): Ending {
  const panicLogs = box.exists(PANIC_LOGS) ? box.list(PANIC_LOGS).map((name) => `${PANIC_LOGS}/${name}`) : [];
  const kernel = panicLogs.map((path) => box.readText(path)).join('\n');
  const lastLines = (text: string): string[] => text.split('\n').filter(Boolean).slice(-MAX_LINES);
  const ending = {
    panic: /Kernel panic - not syncing: (.*)/.exec(kernel)?.[1],
    wasSudden: box.exists(WAS_RUNNING),
    log: [...lastLines(box.readText(WARNINGS)), ...lastLines(kernel.replace(/^<\d+>/gm, ''))],
  };
  for (const path of panicLogs) box.remove(path);
  return ending;
}

function rollbackCause(box: Box, { panic, wasSudden, log }: Ending): Pick<Update, 'cause' | 'log'> {
  if (panic) return { cause: `its kernel panicked: ${panic}`, log };
  if (box.exists(TRIAL_BEGAN)) {
    const how = wasSudden ? `it was stopped by ${SUDDEN},` : 'the box was restarted, or its system did not come up,';
    return { cause: `${how} before it was confirmed`, log };
  }
  // The RAM disk writes this.
  const unreadable = /^Its files could not be read.*/m.exec(box.readText(`${BOOT}/${REPORT_FILE}`))?.[0];
  if (unreadable) return { cause: unreadable.replace('Its', 'its').replace(/\.$/, '') };
  return { cause: 'it never started. The power was cut, its kernel stopped early, or the firmware did not try it' };
}

function followUpdate(box: Box, record: UpdateRecord, ending: Ending): UpdateRecord {
  const stage = record.update?.stage;
  if (stage !== 'restarting' && stage !== 'on_trial') return record;
  if (box.exists(ON_TRIAL)) return atStage(record, 'on_trial');
  // The power failed between the confirmation and its record.
  if (record.trial?.slot === runningSlot(box)) return atStage(record, 'confirmed');
  return atStage(record, 'rolled_back', record.verdict ?? rollbackCause(box, ending));
}

function noteCrash(record: UpdateRecord, { panic, wasSudden, log }: Ending): UpdateRecord {
  if (!panic && !wasSudden) return record;
  const cause = panic ? `a kernel panic: ${panic}` : SUDDEN;
  return { ...record, last_crash: { noticed_at: new Date().toISOString(), cause, log } };
}

export function reviewLastBoot(box: Box): void {
  const ending = takeEnding(box);
  const interrupted = 'the box was restarted or lost power during the install. The running system is as it was';
  saveRecord(box, endInstall(noteCrash(followUpdate(box, readRecord(box), ending), ending), interrupted));
  for (const path of [WARNINGS, WAS_RUNNING]) box.remove(path);
}
