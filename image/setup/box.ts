import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import type { Status } from '../../src/features/admin/shapes.ts';

export const BOOT = '/boot/firmware';
export const RUN = '/run/edgebridge-image';
export const STATE = '/var/lib/edgebridge';
export const CONFIG = '/etc/edgebridge/bridge.yaml';

export interface Result {
  ok: boolean;
  output: string;
  errors: string;
}

export interface Programs {
  run(command: string, args: string[]): Result;
  /** Like `run`, and reports each line of output as it is printed. */
  follow(command: string, args: string[], onLine: (line: string) => void): Promise<Result>;
}

export const runProgram: Programs['run'] = (command, args) => {
  const { status, stdout, stderr, error } = spawnSync(command, args, { encoding: 'utf8', maxBuffer: 64 << 20 });
  return { ok: status === 0, output: stdout?.trim() ?? '', errors: error?.message ?? stderr.trim() };
};

export const followProgram: Programs['follow'] = async (command, args, onLine) => {
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'] });
  const lines: string[] = [];
  const readLines = async (): Promise<void> => {
    for await (const line of createInterface(child.stdout)) {
      lines.push(line);
      onLine(line);
    }
  };
  const [[status], errors] = await Promise.all([once(child, 'close'), text(child.stderr), readLines()]);
  return { ok: status === 0, output: lines.join('\n'), errors: errors.trim() };
};

/** The appliance's files and programs. Paths are the appliance's own; tests give another root. */
export class Box {
  readonly run: Programs['run'];
  readonly follow: Programs['follow'];
  readonly #root: string;

  constructor(root: string, { run, follow }: Programs) {
    this.#root = root;
    this.run = run;
    this.follow = follow;
  }

  path(path: string): string {
    return join(this.#root, path);
  }

  exists(path: string): boolean {
    return fs.existsSync(this.path(path));
  }

  list(folder: string): string[] {
    return fs.readdirSync(this.path(folder));
  }

  read(path: string): Buffer | undefined {
    return this.exists(path) ? fs.readFileSync(this.path(path)) : undefined;
  }

  /** Trimmed, and empty if there is no such file. */
  readText(path: string): string {
    return this.read(path)?.toString().trim() ?? '';
  }

  remove(path: string): void {
    if (this.exists(path)) fs.rmSync(this.path(path));
  }

  mustRun(command: string, args: string[]): void {
    const { ok, errors } = this.run(command, args);
    if (!ok) throw new Error(`${command} failed: ${errors}`);
  }

  /** Lines of this boot's journal, picked by journalctl's options. */
  journal(...options: string[]): string[] {
    const { output } = this.run('journalctl', ['--boot', '--quiet', '--no-hostname', '--output=short-iso', ...options]);
    return output.split('\n').filter(Boolean);
  }

  /** Undefined if the gateway does not answer. */
  gatewayStatus(): Status | undefined {
    const { output } = this.run('timeout', ['60', 'edgebridge', 'status', '--json']);
    return output.startsWith('{') ? JSON.parse(output) : undefined;
  }

  /** Replaces a file whole, even across a power cut, and gives it to its folder's owner. False if it was so already. */
  save(path: string, content: string | Buffer, mode: number): boolean {
    if (this.read(path)?.equals(Buffer.from(content))) return false;
    const target = this.path(path);
    const temporary = `${target}.new`;
    fs.mkdirSync(dirname(target), { recursive: true });
    const { uid, gid } = fs.statSync(dirname(target));
    // The gateway's user can write in some of these folders, so no link that is found there is followed.
    fs.rmSync(temporary, { force: true });
    flushAfter(fs.openSync(temporary, 'wx', mode), (file) => {
      fs.fchownSync(file, uid, gid);
      fs.writeFileSync(file, content);
    });
    fs.renameSync(temporary, target);
    flushAfter(fs.openSync(dirname(target), 'r'), () => {});
    return true;
  }

  /** Writes over a boot file where it lies, so that its old text is not left in free space. `undefined` removes it. */
  overwriteOnBoot(name: string, content: Buffer | undefined): void {
    const path = this.path(join(BOOT, name));
    this.mustRun('mount', ['-o', 'remount,rw', BOOT]);
    try {
      flushAfter(fs.openSync(path, fs.constants.O_WRONLY | fs.constants.O_CREAT), (file) => {
        const length = content?.length ?? 0;
        const padded = Buffer.alloc(Math.max(length, fs.fstatSync(file).size), '\n');
        content?.copy(padded);
        fs.writeFileSync(file, padded);
        fs.fsyncSync(file);
        fs.ftruncateSync(file, length);
      });
      if (!content) fs.rmSync(path);
    } finally {
      this.mustRun('mount', ['-o', 'remount,ro', BOOT]);
    }
  }
}

function flushAfter(file: number, write: (file: number) => void): void {
  try {
    write(file);
    fs.fsyncSync(file);
  } finally {
    fs.closeSync(file);
  }
}
