import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { GatewayProcess } from '../../../test/support/gateway-process.ts';
import { freePort } from '../../../test/support/server-process.ts';
import { waitFor } from '../../../test/support/wait.ts';
import type { Bench } from '../harness/bench.ts';
import { startPeer } from '../harness/peers.ts';
import { untilIdle } from '../harness/trials.ts';
import { pieces, type Series } from './data.ts';

export interface Database {
  name: string;
  pid: number;
  load(series: Series): Promise<void>;
  /** Compacts it fully, and resolves to the size of its readings and their index. */
  settle(): Promise<number>;
  /** Asks for the lowest, highest and mean of each step, past any cache of results. */
  chartUrl(name: string, since: number, until: number, step: number): string;
  /** How many buckets such an answer has. */
  bucketsIn(answer: string): number;
}

const KEY = 'the-key-for-the-benchmark';
export const HISTORY = { keep: '36500d', api_key: KEY };

async function post(url: string, body?: string): Promise<void> {
  const response = await fetch(url, { method: 'POST', body });
  const text = await response.text();
  if (!response.ok) throw new Error(`${url}: ${text}`);
}

function filesIn(folder: string, pattern: RegExp): string[] {
  const names = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  return names.filter((name) => pattern.test(name)).map((name) => join(folder, name));
}

function bytesOf(files: string[]): number {
  const sizes = files.map((file) => statSync(file, { throwIfNoEntry: false }));
  return sizes.reduce((sum, stats) => sum + (stats?.isFile() ? stats.size : 0), 0);
}

export function ours(gateway: GatewayProcess): Database {
  return {
    name: 'edgebridge',
    pid: gateway.pid,
    async load(series) {
      for (const { name, times, values } of pieces(series, 12_000)) {
        const readings = times.map((time, index) => [time, values[index]]);
        await gateway.adminJson('/history/import', {
          json: { series: [{ subject: name, field: '$', readings }], more: true },
        });
      }
    },
    async settle() {
      await gateway.adminJson('/history/import', { json: { series: [] } });
      return bytesOf(filesIn(gateway.stateDir, /^history/));
    },
    chartUrl: (name, since, until, step) =>
      `${gateway.url}/api/v1/readings?subject=${name}&since=${since}&until=${until}&step=${step}&token=${KEY}`,
    bucketsIn: (answer) => JSON.parse(answer).buckets.length,
  };
}

export async function victoriaMetrics(bench: Bench): Promise<Database> {
  const [port, folder] = [await freePort(), bench.scratchDir()];
  const flags = [
    `-httpListenAddr=127.0.0.1:${port}`,
    `-storageDataPath=${folder}`,
    '-retentionPeriod=30y',
    '-loggerLevel=ERROR',
  ];
  const { pid } = await startPeer(bench, ['/usr/bin/victoria-metrics', ...flags], port);
  const url = `http://127.0.0.1:${port}`;
  return {
    name: 'VictoriaMetrics',
    pid,
    async load(series) {
      for (const { name, times, values } of pieces(series, 100_000)) {
        await post(`${url}/api/v1/import`, JSON.stringify({ metric: { __name__: name }, values, timestamps: times }));
      }
    },
    async settle() {
      for (const action of ['force_flush', 'force_merge']) {
        await post(`${url}/internal/${action}`);
        await sleep(1000);
        await untilIdle(pid);
      }
      return bytesOf(filesIn(folder, /^(data|indexdb)\//));
    },
    chartUrl: (name, since, until, step) =>
      `${url}/api/v1/query_range?query=rollup(${name}[${step / 1000}s])&start=${since / 1000}&end=${until / 1000}&step=${step / 1000}&nocache=1`,
    bucketsIn: (answer) => JSON.parse(answer).data.result[0].values.length,
  };
}

export async function influxDb(bench: Bench): Promise<Database> {
  const [port, folder] = [await freePort(), bench.scratchDir()];
  const config = `
    reporting-enabled = false
    reporting-disabled = true
    bind-address = "127.0.0.1:${await freePort()}"
    [meta]
    dir = "${folder}/meta"
    [data]
    dir = "${folder}/data"
    wal-dir = "${folder}/wal"
    query-log-enabled = false
    cache-snapshot-write-cold-duration = "2s"
    compact-full-write-cold-duration = "2s"
    [monitor]
    store-enabled = false
    [logging]
    level = "error"
    suppress-logo = true
    [http]
    bind-address = "127.0.0.1:${port}"
    log-enabled = false`;
  writeFileSync(join(folder, 'influxdb.conf'), config);
  const { pid } = await startPeer(bench, ['/usr/bin/influxd', '-config', join(folder, 'influxdb.conf')], port);
  const url = `http://127.0.0.1:${port}`;
  // Its manual advises shards of a year for readings that are kept for ever.
  await waitFor(() => post(`${url}/query?q=CREATE DATABASE site WITH SHARD DURATION 52w`).then(() => true));
  return {
    name: 'InfluxDB',
    pid,
    async load(series) {
      for (const { name, times, values } of pieces(series, 20_000)) {
        await post(
          `${url}/write?db=site&precision=ms`,
          times.map((time, at) => `${name} value=${values[at]} ${time}`).join('\n'),
        );
      }
    },
    async settle() {
      await waitFor(() => bytesOf(filesIn(folder, /\.wal$/)) === 0, "InfluxDB's log to empty");
      await sleep(2000);
      await untilIdle(pid);
      return bytesOf(filesIn(folder, /\.tsm$/));
    },
    chartUrl(name, since, until, step) {
      const span = `time >= ${since}ms AND time <= ${until}ms`;
      const q = `SELECT min(value), max(value), mean(value) FROM "${name}" WHERE ${span} GROUP BY time(${step}ms) fill(none)`;
      return `${url}/query?${new URLSearchParams({ db: 'site', epoch: 'ms', q })}`;
    },
    bucketsIn: (answer) => JSON.parse(answer).results[0].series[0].values.length,
  };
}
