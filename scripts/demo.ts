import { type ChildProcess, spawn } from 'node:child_process';
import { copyFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { findGateway } from '../src/app/find-gateway.ts';

// The shipped config, run from a scratch folder so that nothing tried in the console touches the real one.
const folder = mkdtempSync(join(tmpdir(), 'edgebridge-demo-'));
const config = join(folder, 'bridge.yaml');
copyFileSync(process.argv[2] ?? 'bridge.yaml', config);

const edgebridge = (command: string): ChildProcess =>
  spawn('dist/edgebridge.js', [command, '--config', config], { stdio: 'inherit' });

const gateway = edgebridge('run');
let sensors: ChildProcess | undefined;
for (const signal of ['SIGINT', 'SIGTERM'] as const) {
  process.on(signal, () => {
    sensors?.kill();
    gateway.kill();
  });
}
gateway.on('exit', (code) => {
  sensors?.kill();
  rmSync(folder, { recursive: true });
  process.exit(code ?? 1);
});

while (!(await findGateway({ config }).catch(() => undefined))?.listeners.mqtt) await sleep(100);
sensors = edgebridge('simulate');
