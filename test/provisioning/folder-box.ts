import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { announce } from '../../image/setup/announce.ts';
import { applySetup } from '../../image/setup/apply.ts';
import { Box, type Run, runProgram } from '../../image/setup/box.ts';

export const TEMPLATE = readFileSync('image/boot/edgebridge-setup.txt', 'utf8');
export const SETUP = '/boot/firmware/edgebridge-setup.txt';

/** The shipped set-up file with values typed in. */
export function filledIn(settings: Record<string, string>) {
  return Object.entries(settings).reduce(
    (text, [name, value]) => text.replace(new RegExp(`^${name} =.*`, 'm'), () => `${name} = ${value}`),
    TEMPLATE,
  );
}

/** A well-formed Ed25519 public key. */
export function publicKey(fill: number) {
  const blob = Buffer.concat([Buffer.from('\0\0\0\x0bssh-ed25519\0\0\0\x20'), Buffer.alloc(32, fill)]);
  return `ssh-ed25519 ${blob.toString('base64')}`;
}

/** An appliance in a folder. `edgebridge check` is the real one; programs that would change this machine are not run. */
export function folderBox(machineId = '0123456789abcdef0123456789abcdef') {
  const root = mkdtempSync(join(tmpdir(), 'edgebridge-box-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const commands: string[] = [];
  const outputs: Record<string, string> = {
    ip: '1: lo    inet 127.0.0.1/8 scope host lo\n2: eth0    inet 192.168.1.23/24 metric 100 scope global eth0',
    edgebridge: JSON.stringify({ listeners: { http: '0.0.0.0:8080', mqtt: '0.0.0.0:1883' }, config: {} }),
    'ssh-keygen': '256 SHA256:abc (ED25519)',
  };
  const run: Run = (command, args) => {
    commands.push([command, ...args].join(' '));
    if (args[0] === 'check') return runProgram(process.execPath, ['dist/edgebridge.js', ...args]);
    return { ok: true, output: outputs[command] ?? '', errors: '' };
  };
  const box = new Box(root, run);

  function write(path: string, content: string | Buffer) {
    mkdirSync(dirname(box.path(path)), { recursive: true });
    writeFileSync(box.path(path), content);
  }

  function report() {
    announce(box);
    return box.readText('/boot/firmware/edgebridge-report.txt');
  }

  function boot({ dataPartition = 'ok' } = {}) {
    rmSync(box.path('/run'), { recursive: true, force: true });
    write('/run/edgebridge-image/data-partition', dataPartition);
    commands.length = 0;
    applySetup(box);
    return report();
  }

  write('/etc/machine-id', machineId);
  write(SETUP, TEMPLATE);
  return { box, commands, outputs, write, boot, report, read: (path: string) => box.readText(path) };
}
