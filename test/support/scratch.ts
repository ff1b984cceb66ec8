import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** Runs after the current test. In `beforeAll` there is none, and it runs when the process exits. */
export function cleanUp(work: () => unknown) {
  try {
    onTestFinished(async () => void (await work()));
  } catch {
    process.once('exit', work);
  }
}

export function scratchDir() {
  const directory = mkdtempSync(join(tmpdir(), 'edgebridge-'));
  cleanUp(() => rmSync(directory, { recursive: true, force: true, maxRetries: 3 }));
  return directory;
}
