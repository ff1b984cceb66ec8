import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { announce } from '../../image/setup/announce.ts';
import { applySetup } from '../../image/setup/apply.ts';
import { Box, type Programs, type Result, runProgram } from '../../image/setup/box.ts';

export const TEMPLATE = readFileSync('image/boot/edgebridge-setup.txt', 'utf8');
export const KEEP_FORMAT = '/var/lib/edgebridge/store.keep-format';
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

export const RELEASE = { version: '1.2.0', built: '2030-01-01T00:00:00Z' };

export function gatewayStatus(changes = {}) {
  const listeners = { http: '0.0.0.0:8080', mqtt: '0.0.0.0:1883' };
  return JSON.stringify({ listeners, config: {}, health: { causes: [] }, parts: [], ...changes });
}

/** An appliance in a folder. `edgebridge check` is the real one; programs that would change this machine are not run. */
export function folderBox(machineId = '0123456789abcdef0123456789abcdef') {
  const root = mkdtempSync(join(tmpdir(), 'edgebridge-box-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const commands: string[] = [];
  /** What a program prints, by the words that its command line starts with. The longest match wins. */
  const outputs: Record<string, string | (() => Partial<Result>)> = {
    ip: '1: lo    inet 127.0.0.1/8 scope host lo\n2: eth0    inet 192.168.1.23/24 metric 100 scope global eth0',
    'edgebridge status': gatewayStatus(),
    'ssh-keygen': '256 SHA256:abc (ED25519)',
  };
  const run: Programs['run'] = (command, args) => {
    const line = [command, ...args].join(' ').replace(/^timeout \d+ |--boot --quiet --no-hostname --output=\S+ /, '');
    commands.push(line);
    if (args[0] === 'check') return runProgram(process.execPath, ['dist/edgebridge.js', ...args]);
    const [start] = Object.keys(outputs)
      .filter((words) => line.startsWith(words))
      .sort((a, b) => b.length - a.length);
    const output = outputs[start] ?? '';
    return { ok: true, output: '', errors: '', ...(typeof output === 'string' ? { output } : output()) };
  };
  const follow: Programs['follow'] = async (command, args, onLine) => {
    const result = run(command, args);
    result.output.split('\n').forEach(onLine);
    return result;
  };
  const box = new Box(root, { run, follow });

  function write(path: string, content: string | Buffer) {
    mkdirSync(dirname(box.path(path)), { recursive: true });
    writeFileSync(box.path(path), content);
  }

  function report() {
    announce(box);
    return box.readText('/boot/firmware/edgebridge-report.txt');
  }

  function boot({ dataPartition = 'ok', slot = 'a', onTrial = false } = {}) {
    rmSync(box.path('/run'), { recursive: true, force: true });
    write('/run/edgebridge-image/data-partition', dataPartition);
    write('/proc/cmdline', `ro rauc.slot=${slot} quiet`);
    if (onTrial) {
      for (const path of ['/run/edgebridge-image/on-trial', '/data/update/trial-began', KEEP_FORMAT]) write(path, '');
    }
    commands.length = 0;
    applySetup(box);
    return report();
  }

  write('/etc/machine-id', machineId);
  write(SETUP, TEMPLATE);
  write('/sys/class/net/eth0', '');
  write('/usr/lib/edgebridge-image/release.json', JSON.stringify(RELEASE));
  write('/etc/rauc/system.conf', readFileSync('image/rootfs/etc/rauc/system.conf'));
  write(
    '/usr/share/zoneinfo/tzdata.zi',
    'Z Etc/UTC 0\nZ Asia/Kolkata 5:30\nL Etc/UTC UTC\nL Asia/Kolkata Asia/Calcutta',
  );
  for (const zone of ['UTC', 'Asia/Kolkata']) write(`/usr/share/zoneinfo/${zone}`, '');
  return { box, commands, outputs, write, boot, report, read: (path: string) => box.readText(path) };
}
