import { readdirSync, readFileSync } from 'node:fs';

export const SERVER_CORE = '0';
export const LOAD_CORE = '1';
export const ON_SERVER_CORE = ['taskset', '--cpu-list', SERVER_CORE];

function field(pid: number, file: string, name: string): number {
  return Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(readFileSync(`/proc/${pid}/${file}`, 'utf8'))?.[1]);
}

/** Time on a core, in user and kernel mode, over all living threads. */
export function cpuSeconds(pid: number): number {
  const nanoseconds = readdirSync(`/proc/${pid}/task`).map((task) =>
    Number.parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8'), 10),
  );
  return nanoseconds.reduce((total, time) => total + time, 0) / 1e9;
}

/** `VmRSS` counts the pages of mapped files too, such as the store's, which the kernel can take back; `RssAnon` does not. */
export function megabytes(pid: number, kind: 'VmRSS' | 'RssAnon' | 'VmHWM' = 'VmRSS'): number {
  return field(pid, 'status', kind) / 1024;
}

/** What the process has caused to be written to a disk. */
export function diskBytesWritten(pid: number): number {
  return field(pid, 'io', 'write_bytes');
}
