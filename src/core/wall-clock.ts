// A Pi has no battery, so it boots at the wrong time and is set later. A time read before that is provisional: it moves
// with every step of the wall clock in the same boot. A time read while something vouches for the clock is final.

/** Less than this is jitter, or not worth correcting. */
const LEAST_STEP_MS = 1000;

/** The machine, as far as its clocks go. */
export interface Boot {
  /** Differs for each boot. It holds no colon. */
  readonly id: string;
  /** Milliseconds since the boot, with time spent asleep. */
  uptime(): number;
}

/** `by` is what to add to each provisional time that was read before: 0 if the clock has only been confirmed. */
export type WallClockListener = (change: { by: number; confirmed: boolean }) => void;

const listeners = new Set<WallClockListener>();
/** When each boot began, by the last setting of its wall clock. */
let bootTimes = new Map<string, number>();
let boot: Boot | undefined;
let bootTime = 0;
let confirmed = true;
let stepped = 0;
let mark = '';
let lastWall = 0;
/** The wall clock less the monotonic one, which is far cheaper to read than the uptime. */
let lead = 0;

/** Until this is called, every time is final. `known` holds what `currentBootTime` gave in earlier runs. */
export function followWallClock(current: Boot, known: Iterable<[bootId: string, bootTime: number]>): void {
  const measured = Math.round(Date.now() - current.uptime());
  bootTimes = new Map(known);
  const stored = bootTimes.get(current.id) ?? measured;
  boot = current;
  lead = Date.now() - performance.now();
  setBootTime(current, Math.abs(measured - stored) < LEAST_STEP_MS ? stored : measured);
}

/** `Date.now()`, which first tells the listeners of any step. */
export function wallNow(): number {
  const now = Date.now();
  if (now !== lastWall) {
    lastWall = now;
    if (boot && Math.abs(now - performance.now() - lead) >= LEAST_STEP_MS) lookForStep(boot);
  }
  return now;
}

/** Whether a time read now is final. */
export function wallClockConfirmed(): boolean {
  return confirmed;
}

/** A time server or a clock chip has vouched for the clock. That holds until its next step. */
export function confirmWallClock(): void {
  wallNow();
  if (confirmed) return;
  confirmed = true;
  announce(0);
}

/** The listener hears of a step before any message has a time from after it. Returns a function that ends this. */
export function onWallClockChange(listener: WallClockListener): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** The sum of this run's steps. A provisional time has moved by as much as this has since the time was read. */
export function wallClockSteps(): number {
  return stepped;
}

export function currentBootTime(): number {
  return bootTime;
}

/** Short text to store beside a provisional time, as that time stands now, for `correctStoredTime`. */
export function clockMark(): string {
  return mark;
}

/** A stored provisional time, with every step that its boot has had since. It stays provisional while that boot lasts. */
export function correctStoredTime(time: number, storedMark: string): { time: number; provisional: boolean } {
  wallNow();
  if (storedMark === mark) return { time, provisional: true };
  const [id = '', digits = ''] = storedMark.split(':');
  const then = Number.parseInt(digits, 36);
  const by = (bootTimes.get(id) ?? then) - then;
  return { time: Math.abs(by) >= LEAST_STEP_MS ? time + by : time, provisional: id === boot?.id };
}

/** The monotonic clock also falls behind while the machine sleeps, so the uptime decides. */
function lookForStep(current: Boot): void {
  lead = Date.now() - performance.now();
  const by = Math.round(Date.now() - current.uptime()) - bootTime;
  if (Math.abs(by) < LEAST_STEP_MS) return;
  stepped += by;
  setBootTime(current, bootTime + by);
  announce(by);
}

function setBootTime({ id }: Boot, time: number): void {
  bootTime = time;
  bootTimes.set(id, time);
  mark = `${id}:${time.toString(36)}`;
  confirmed = false;
}

function announce(by: number): void {
  for (const listener of [...listeners]) listener({ by, confirmed });
}
