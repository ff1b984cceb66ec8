import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { vi } from 'vitest';

function asRoot(...command: string[]): [string, string[]] {
  return process.getuid?.() === 0 ? [command[0], command.slice(1)] : ['sudo', command];
}

/** Debian 13 with real systemd and Debian's own Node. */
export async function bootContainer() {
  const keeper = spawn(...asRoot('test/system/systemd/boot-container.sh'), { stdio: ['pipe', 'pipe', 'inherit'] });
  const exit = once(keeper, 'exit');
  const { value: init } = await createInterface(keeper.stdout)[Symbol.asyncIterator]().next();
  if (!init) throw new Error('the container did not start');

  /** Runs a shell command inside, as root, and rejects if it fails. */
  async function sh(command: string, input: string | Buffer = '') {
    const shell = ['env', '-i', 'PATH=/usr/sbin:/usr/bin', 'sh', '-ec', command];
    const running = promisify(execFile)(...asRoot('nsenter', '--target', init, '--all', ...shell));
    running.child.stdin.on('error', () => {}).end(input);
    return (await running).stdout.trim();
  }

  async function stop() {
    keeper.stdin.end();
    await exit;
  }

  await vi.waitFor(() => sh('systemctl is-active multi-user.target'), { timeout: 60_000, interval: 200 });
  return { sh, stop };
}
