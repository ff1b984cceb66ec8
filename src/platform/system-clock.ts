import { existsSync, readFileSync, statSync } from 'node:fs';
import { uptime } from 'node:os';
import { RUN_ID } from '../core/message.ts';
import type { Boot } from '../core/wall-clock.ts';

const BOOT_ID = '/proc/sys/kernel/random/boot_id';
const TIMESYNCD = '/run/systemd/timesync';
const HARDWARE_CLOCK = '/sys/class/rtc/rtc0/since_epoch';

/** Off Linux, each run counts as a boot. */
export function currentBoot(): Boot {
  const id = existsSync(BOOT_ID) ? readFileSync(BOOT_ID, 'latin1').slice(0, 8) : RUN_ID;
  return { id, uptime: () => uptime() * 1000 };
}

/** When systemd-timesyncd last checked the clock against a time server. It touches this file each time. */
export function lastTimeSync(): number | undefined {
  return statSync(`${TIMESYNCD}/synchronized`, { throwIfNoEntry: false })?.mtimeMs;
}

/** The time of the machine's own clock chip, in whole seconds. Undefined if it has none, or that was never set. */
export function hardwareTime(): number | undefined {
  try {
    return Number(readFileSync(HARDWARE_CLOCK, 'latin1')) * 1000;
  } catch {
    return undefined;
  }
}

export function timesyncdRuns(): boolean {
  return existsSync(TIMESYNCD);
}

/** Whether systemd-timesyncd runs, and has reached no time server in this boot. */
export function awaitsTimeSync(): boolean {
  return timesyncdRuns() && lastTimeSync() === undefined;
}
