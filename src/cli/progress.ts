import { printable } from '../core/display.ts';

const BAR_WIDTH = 24;

/** A terminal gets one line that changes. A log gets a line for each step. */
export function progressLine(): { show(step: string, text: string): void; end(): void } {
  const { stderr } = process;
  let lastStep: string | undefined;
  return {
    show(step, text) {
      if (stderr.isTTY) stderr.write(`\r${printable(text).slice(0, stderr.columns - 1)}\x1b[K`);
      else if (step !== lastStep) stderr.write(`${printable(text)}\n`);
      lastStep = step;
    },
    end: () => void (stderr.isTTY && stderr.write('\r\x1b[K')),
  };
}

/** Shows how much is done, once the work has lasted a second. */
export function progressBar(what: string): { show(share: number): void; end(): void } {
  const line = progressLine();
  let nextAt = performance.now() + 1000;
  return {
    show(share) {
      if (performance.now() < nextAt) return;
      nextAt = performance.now() + 100;
      const done = Math.min(1, share || 0);
      const bar = '#'.repeat(Math.round(done * BAR_WIDTH)).padEnd(BAR_WIDTH, '-');
      line.show(String(Math.floor(done * 10)), `${what} [${bar}] ${Math.floor(done * 100)}%`);
    },
    end: line.end,
  };
}
