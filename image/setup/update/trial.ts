// Runs on the new system, during its one trial start.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Box, STATE } from '../box.ts';
import { type Baseline, findRegression, NO_BASELINE } from './baseline.ts';
import { atStage, ON_TRIAL, readRecord, runningSlot, saveRecord } from './record.ts';

/** early-init makes it. */
const KEEP_FORMAT = `${STATE}/store.keep-format`;
const POLL_SECONDS = 5;
const WORKS_FOR_SECONDS = 60;
const DEADLINE_SECONDS = 600;
const MAX_CRASHES = 3;

interface Verdict {
  /** Absent if the system is good. */
  fault?: string;
  isFinal: boolean;
}

function judge(box: Box, baseline: Baseline): Verdict {
  const names = 'ActiveState,NRestarts,ActiveEnterTimestampMonotonic,WatchdogTimestampMonotonic';
  const { output } = box.run('systemctl', ['show', 'edgebridge.service', `--property=${names}`]);
  const service = Object.fromEntries(output.split('\n').map((line) => line.split('=')));
  if (Number(service.NRestarts) >= MAX_CRASHES) {
    return { fault: `its gateway crashed or hung ${MAX_CRASHES} times`, isFinal: true };
  }
  if (service.ActiveState !== 'active') return { fault: 'its gateway did not start', isFinal: false };
  // The gateway feeds the watchdog only while its probe passes through routing.
  const workedSeconds = (service.WatchdogTimestampMonotonic - service.ActiveEnterTimestampMonotonic) / 1e6;
  if (!(workedSeconds >= WORKS_FOR_SECONDS)) return { fault: 'its gateway did not pass messages', isFinal: false };
  const fault = findRegression(box, baseline);
  return { fault, isFinal: fault === undefined };
}

/** Makes the running slot the one that starts from now on, or restarts the box, which brings the other back. */
export async function judgeTrial(box: Box, wait: (ms: number) => Promise<unknown> = sleep): Promise<void> {
  const baseline = readRecord(box).trial?.baseline ?? NO_BASELINE;
  const uptime = (): number => Number.parseFloat(box.readText('/proc/uptime'));
  const deadline = uptime() + DEADLINE_SECONDS;
  let verdict = judge(box, baseline);
  while (!verdict.isFinal && uptime() < deadline) {
    await wait(POLL_SECONDS * 1000);
    verdict = judge(box, baseline);
  }

  if (verdict.fault) {
    const log = box.journal('--priority=warning', '--lines=60');
    // It stays on trial until the system before is back, and says that it was rolled back.
    saveRecord(box, { ...readRecord(box), verdict: { cause: verdict.fault, log } });
    box.mustRun('systemctl', ['--no-block', 'reboot']);
    return;
  }
  box.mustRun('/usr/lib/edgebridge-image/select-slot', ['set-state', runningSlot(box), 'good']);
  box.remove(ON_TRIAL);
  box.remove(KEEP_FORMAT);
  saveRecord(box, atStage(readRecord(box), 'confirmed'));
}
