import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const MEMORY_CAP_MB = 256;
const DISK_MB = 256;

/** A command prefix under which the kernel kills whatever needs more than the cap, page cache included. */
export function capMemory(): string[] {
  const [, own] = /^\d+:memory:(.*)$/m.exec(readFileSync('/proc/self/cgroup', 'utf8')) ?? [];
  // Version 2 lets no group hold both processes and limited children, so there systemd has to make one.
  if (own === undefined)
    return ['systemd-run', '--scope', '--quiet', `-pMemoryMax=${MEMORY_CAP_MB}M`, '-pMemorySwapMax=0'];
  const group = join('/sys/fs/cgroup/memory', own, `edgebridge-soak-${process.pid}`);
  mkdirSync(group);
  writeFileSync(join(group, 'memory.limit_in_bytes'), `${MEMORY_CAP_MB}M`);
  writeFileSync(join(group, 'memory.swappiness'), '0');
  process.on('exit', () => rmdirSync(group));
  return ['sh', '-c', 'echo $$ > "$0" && exec "$@"', join(group, 'cgroup.procs')];
}

/** Such as the one that reads configs. They share the cap. */
export function childrenOf(pid: number): number[] {
  return (readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? []).map(Number);
}

/** Mounts a small ext4 file system, as on the appliance. A tmpfs would count against the memory cap. */
export function mountSmallDisk(mountPoint: string): () => void {
  const image = `${mountPoint}.img`;
  mkdirSync(mountPoint);
  execFileSync('mkfs.ext4', ['-q', '-m0', '-b4096', image, `${DISK_MB}M`]);
  execFileSync('mount', ['-o', 'loop', image, mountPoint]);
  return () => execFileSync('umount', [mountPoint]);
}
