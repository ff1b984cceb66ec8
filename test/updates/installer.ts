// The image's installer, played by the test. test/image runs the real one.
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDir } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';

export const RELEASE = { version: '1.2.0', built: '2030-01-01T00:00:00.000Z' };

export function playInstaller() {
  const stateFile = join(scratchDir(), 'system.json');

  function publish(more = {}) {
    const state = { running: { name: 'a', release: { ...RELEASE, version: '1.1.0' } }, idle: { name: 'b' }, ...more };
    writeFileSync(`${stateFile}.new`, JSON.stringify(state));
    renameSync(`${stateFile}.new`, stateFile);
  }

  async function takeRequest(stateDir: string) {
    const file = join(stateDir, 'update.request');
    await waitFor(() => existsSync(file), 'a request');
    const request = JSON.parse(readFileSync(file, 'utf8'));
    rmSync(file);
    const report = (stage: string, details = {}) =>
      publish({ update: { id: request.id, stage, at: new Date().toISOString(), release: RELEASE, ...details } });
    return { request, bundle: readFileSync(join(stateDir, 'update.raucb')), report };
  }

  publish();
  return { stateFile, env: { EDGEBRIDGE_SYSTEM_STATE: stateFile }, publish, takeRequest };
}
