import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cleanUp, scratchDir } from './scratch.ts';
import { freePort, spawnServer } from './server-process.ts';

/** Debian's InfluxDB until the test ends. Gives a function that queries the database `site`. */
export async function startInflux(port: number) {
  const directory = scratchDir();
  const config = `reporting-enabled = false
    bind-address = "127.0.0.1:${await freePort()}"
    [meta]\ndir = "${directory}/meta"
    [data]\ndir = "${directory}/data"\nwal-dir = "${directory}/wal"
    [monitor]\nstore-enabled = false
    [http]\nbind-address = "127.0.0.1:${port}"`;
  writeFileSync(join(directory, 'influxdb.conf'), config);
  const server = await spawnServer(['influxd', '-config', join(directory, 'influxdb.conf')], /Listening for signals/);
  cleanUp(server.kill);
  const query = async (q: string) => {
    const body = new URLSearchParams({ q, db: 'site', epoch: 'ms' });
    return (await (await fetch(`http://127.0.0.1:${port}/query`, { method: 'POST', body })).json()).results[0].series;
  };
  return query;
}
