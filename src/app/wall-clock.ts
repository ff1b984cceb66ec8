import type { Logger } from 'pino';
import { steadyNow } from '../core/clock.ts';
import { ignore } from '../core/waiting.ts';
import {
  confirmWallClock,
  currentBootTime,
  followWallClock,
  onWallClockChange,
  wallClockConfirmed,
  wallNow,
} from '../core/wall-clock.ts';
import { currentBoot, hardwareTime, lastTimeSync, timesyncdRuns } from '../platform/system-clock.ts';
import type { Store } from '../store/store.ts';

const LOOK_EVERY_MS = 2000;
/** systemd-timesyncd asks its server every 34 minutes at the least. */
const SYNC_HOLDS_MS = 3_600_000;
const BOOTS_KEPT = 100;
const CHIP_TOLERANCE_MS = 5000;

/** A boot whose wall clock was stepped. */
interface BootRow {
  id: string;
  boot_time: number;
  steady_at: number;
}

/**
 * Other time services leave no trace that we can read, and a container sees none. There a clock chip has to vouch, or a
 * virtual machine that is paused for a night would move all that it has ever read by a night.
 */
function chipAgrees(now: number): boolean {
  return !timesyncdRuns() && Math.abs(now - (hardwareTime() ?? Number.NaN)) < CHIP_TOLERANCE_MS;
}

/**
 * Notices when the wall clock is set or confirmed, and stores each step, so that what still waits after a power cut
 * gets its correction too. Call it before any stored message is read. Returns a function that ends it.
 */
export function watchWallClock(store: Store, log: Logger): () => void {
  const table = store.table<BootRow>('boots');
  const rows = [...table.values()].sort((a, b) => b.steady_at - a.steady_at);
  for (const { id } of rows.splice(BOOTS_KEPT)) table.remove(id).catch(ignore);
  const boot = currentBoot();
  followWallClock(
    boot,
    rows.map(({ id, boot_time }) => [id, boot_time]),
  );

  const unlisten = onWallClockChange(({ by }) => {
    if (by === 0) return;
    log.info({ by_ms: by }, 'the clock was set');
    table.put(boot.id, { id: boot.id, boot_time: currentBootTime(), steady_at: steadyNow() }).catch(ignore);
  });
  let lastSync: number | undefined;
  const look = (): void => {
    const now = wallNow();
    const sync = lastTimeSync();
    if (sync !== undefined && sync !== lastSync && Math.abs(now - sync) < SYNC_HOLDS_MS) confirmWallClock();
    else if (!wallClockConfirmed() && chipAgrees(now)) confirmWallClock();
    lastSync = sync;
  };
  look();
  const timer = setInterval(look, LOOK_EVERY_MS).unref();
  return () => {
    clearInterval(timer);
    unlisten();
  };
}
