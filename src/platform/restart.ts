import { spawn } from 'node:child_process';
import { once } from 'node:events';

export const RESTART_SIGNAL = 'SIGUSR2';
const FORWARDED_SIGNALS = ['SIGHUP', 'SIGINT', 'SIGTERM', RESTART_SIGNAL] as const;
const SUPERVISED = 'EDGEBRIDGE_SUPERVISED';
/** How a supervised process asks for a successor. */
const RESTART_EXIT_CODE = 75;

/** Asks `edgebridge run` for a clean stop and a new start. */
export function requestRestart(): void {
  process.kill(process.pid, RESTART_SIGNAL);
}

/** A supervisor that is killed outright cannot pass the signal on. */
export function onSupervisorGone(listener: () => void): void {
  if (process.env[SUPERVISED]) process.once('disconnect', listener);
}

/**
 * Runs the same command in a new process. Under systemd, exiting is enough. Elsewhere this process stays as the new one's
 * supervisor, so that a terminal or container keeps the process that it started.
 */
export async function restartProcess(): Promise<never> {
  if (process.env.NOTIFY_SOCKET) process.exit(0);
  if (process.env[SUPERVISED]) process.exit(RESTART_EXIT_CODE);
  for (;;) {
    const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
      stdio: ['inherit', 'inherit', 'inherit', 'ipc'],
      env: { ...process.env, [SUPERVISED]: '1' },
    });
    for (const signal of FORWARDED_SIGNALS) process.removeAllListeners(signal).on(signal, () => child.kill(signal));
    const [code] = await once(child, 'exit');
    if (code !== RESTART_EXIT_CODE) process.exit(code ?? 1);
  }
}
