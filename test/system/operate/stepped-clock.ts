import { execFileSync } from 'node:child_process';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDir } from '../../support/scratch.ts';

/** Steps the wall clock of one process, and leaves its monotonic clock alone, as NTP does. */
export function steppedClock() {
  const file = join(scratchDir(), 'offset');
  const step = (seconds: number) => {
    writeFileSync(`${file}.new`, `${seconds < 0 ? '' : '+'}${seconds}\n`);
    renameSync(`${file}.new`, file);
  };
  step(0);
  const library = /.*libfaketimeMT\.so\.1/.exec(execFileSync('dpkg', ['-L', 'libfaketime']).toString())?.[0];
  const env = {
    LD_PRELOAD: library,
    FAKETIME_TIMESTAMP_FILE: file,
    FAKETIME_NO_CACHE: '1',
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
    NO_FAKE_STAT: '1',
  };
  return { step, env };
}
