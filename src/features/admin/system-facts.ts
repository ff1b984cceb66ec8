import { existsSync } from 'node:fs';
import { statfs } from 'node:fs/promises';
import { freemem, hostname, loadavg, networkInterfaces, totalmem, uptime } from 'node:os';
import { VERSION } from '../../core/version.ts';
import { tryReadFile } from '../../platform/files.ts';
import type { SystemFacts } from './shapes.ts';

const TIMESYNC_FOLDER = '/run/systemd/timesync';
const CPU_MILLICELSIUS = '/sys/class/thermal/thermal_zone0/temp';

export async function systemFacts(stateDir: string, httpEngine: string): Promise<SystemFacts> {
  const disk = await statfs(stateDir).catch(() => undefined);
  const temperature = await tryReadFile(CPU_MILLICELSIUS);
  const { rss, heapUsed } = process.memoryUsage();
  return {
    version: VERSION,
    node: process.version,
    http_engine: httpEngine,
    hostname: hostname(),
    platform: `${process.platform}-${process.arch}`,
    addresses: Object.values(networkInterfaces()).flatMap((list = []) =>
      list.filter(({ internal }) => !internal).map(({ address }) => address),
    ),
    uptime_seconds: Math.floor(process.uptime()),
    host_uptime_seconds: Math.floor(uptime()),
    load_average: loadavg(),
    memory: { rss_bytes: rss, heap_bytes: heapUsed, total_bytes: totalmem(), free_bytes: freemem() },
    disk: disk && { total_bytes: disk.blocks * disk.bsize, free_bytes: disk.bavail * disk.bsize },
    clock: {
      now: new Date().toISOString(),
      time_zone: Intl.DateTimeFormat().resolvedOptions().timeZone,
      synchronized: existsSync(TIMESYNC_FOLDER) ? existsSync(`${TIMESYNC_FOLDER}/synchronized`) : undefined,
    },
    cpu_celsius: temperature && Number(temperature) / 1000,
  };
}
