// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is the syntax of the config's placeholders
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import mqtt from 'mqtt';
import { stringify } from 'yaml';
import { hashConfig } from '../../../src/app/config-history.ts';
import { VERSION } from '../../../src/core/version.ts';
import { type ConfigHeader, openOrder } from '../../../src/features/fleet/orders.ts';
import type { Outcome, SiteStatus } from '../../../src/features/fleet/shapes.ts';
import { siteTopic } from '../../../src/features/fleet/topics.ts';
import { runCli } from '../../../test/support/gateway-process.ts';
import { waitFor } from '../../../test/support/wait.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { startMosquitto } from '../harness/peers.ts';
import { megabytes } from '../harness/processes.ts';

const SIMULATED = 2000;
const REAL = 3;
const AT_ONCE = 200;
const CONNECTING_AT_ONCE = 100;
const FLOWS = 30;

/** It checks each order's signature and reports each stage as a site does, and runs no config. */
async function simulateSite(bench: Bench, port: number, name: string, key: string): Promise<void> {
  const will = {
    topic: siteTopic(name, 'status'),
    payload: Buffer.from('{"online":false}'),
    qos: 1,
    retain: true,
  } as const;
  const client = await mqtt.connectAsync({
    host: '127.0.0.1',
    port,
    clientId: name,
    protocolVersion: 5,
    will,
    writeCache: false,
  });
  bench.defer(() => client.end(true));
  const report = (config: string, last_update: Outcome | null): Promise<unknown> => {
    const at = new Date().toISOString();
    const status: SiteStatus = {
      online: true,
      version: VERSION,
      config,
      health: 'ok',
      causes: [],
      backlog: 0,
      last_update,
      at,
    };
    const leaves = last_update?.state === 'on_trial' ? (['status'] as const) : (['report', 'status'] as const);
    return Promise.all(
      leaves.map((leaf) =>
        client.publishAsync(siteTopic(name, leaf), JSON.stringify(status), {
          qos: leaf === 'status' ? 1 : 0,
          retain: true,
        }),
      ),
    );
  };
  let taken: string | undefined;
  client.on('message', async (_topic, payload) => {
    const { id, header } = openOrder(payload, { site: name, kind: 'config', keys: [key] });
    if (id === taken) return;
    taken = id;
    const { sequence, config } = header as ConfigHeader;
    await client.subscribeAsync(siteTopic(name, 'config'), { qos: 0, resubscribe: true } as never);
    await report(config, { id, sequence, state: 'on_trial', config });
    await report(config, { id, sequence, state: 'confirmed', config });
  });
  await client.subscribeAsync([siteTopic(name, 'config'), siteTopic(name, 'update')], { qos: 0 });
  await report(hashConfig(Buffer.from(name)), null);
}

function template(port: number, key: string, edition: number): string {
  return stringify({
    http: { listen: '127.0.0.1:0' },
    broker: { listen: '127.0.0.1:0' },
    remotes: { central: { url: `mqtt://127.0.0.1:${port}`, keep_alive: 30 + edition } },
    flows: Array.from({ length: FLOWS }, (_, line) => ({
      from: `line-${line}/#`,
      to: { remote: 'central', topic: `sites/\${SITE}/${edition}/{subject}` },
    })),
    fleet: { remote: 'central', name: '${SITE}', trusted_keys: [key] },
  });
}

async function seconds(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

async function measure(bench: Bench, { port, pid }: { port: number; pid: number }): Promise<void> {
  const [keyFile, file] = ['fleet.key', 'site.yaml'].map((name) => join(bench.scratchDir(), name)) as [string, string];
  const key = (await runCli(['fleet', 'keygen', keyFile])).stdout.trim();
  async function fleet(...args: string[]): Promise<{ online?: boolean; config?: string }[]> {
    const { code, stdout, stderr } = await runCli(['fleet', ...args, '--broker', `127.0.0.1:${port}`, '--json']);
    if (code !== 0) throw new Error(stderr.slice(-1000));
    return JSON.parse(stdout).sites;
  }
  const push = (edition: number, ...flags: string[]): Promise<number> => {
    writeFileSync(file, template(port, key, edition));
    return seconds(() => fleet('push', file, '--signing-key', keyFile, ...flags));
  };

  await Promise.all(
    Array.from({ length: REAL }, (_, site) =>
      bench.startGateway(template(port, key, 0), { env: { SITE: `real-${site}` }, prefix: [] }),
    ),
  );
  for (let first = 0; first < SIMULATED; first += CONNECTING_AT_ONCE)
    await Promise.all(
      Array.from({ length: CONNECTING_AT_ONCE }, (_, site) => simulateSite(bench, port, `site-${first + site}`, key)),
    );
  const everySite = (wanted: (site: { online?: boolean; config?: string }) => unknown) => async (): Promise<boolean> =>
    (await fleet('list')).filter(wanted).length === SIMULATED + REAL;
  const list = await seconds(() =>
    waitFor(
      everySite(({ online }) => online),
      'every site to be listed',
    ),
  );
  bench.report('fleet list, from start to exit', list, 's', { atMost: 2 });
  bench.report('a push to one real site', await push(1, '--site', 'real-0'), 's');
  bench.report(`a push to all, ${AT_ONCE} at once`, await push(2, '--all', '--at-once', String(AT_ONCE)), 's');
  await waitFor(
    everySite(({ config }) => config === hashConfig(readFileSync(file))),
    'every site to run the push',
    0,
  );
  bench.report("the centre's peak memory", megabytes(pid, 'VmHWM'), 'MB', { atMost: 150 });
  bench.report('its memory at the end, less mapped files', megabytes(pid, 'RssAnon'), 'MB');
}

const about = `list and push with ${SIMULATED} simulated sites and ${REAL} real ones`;

export const scenarios: Scenario[] = [
  {
    name: 'fleet/gateway',
    about: `${about}, and a gateway with history as the centre`,
    async run(bench) {
      const alerts = [{ id: 'site-offline', topic: 'fleet/+/status', field: '$.online', equals: false }];
      const centre = await bench.startGateway({ broker: { max_connections: 2 * SIMULATED }, history: {}, alerts });
      await measure(bench, { port: centre.mqttPort, pid: centre.pid });
      await centre.adminJson('/fleet');
      bench.report("the Fleet page's request", 1000 * (await seconds(() => centre.adminJson('/fleet'))), 'ms');
      bench.report("the centre's peak memory, with that", megabytes(centre.pid, 'VmHWM'), 'MB');
    },
  },
  {
    name: 'fleet/mosquitto',
    about: `${about}, and Mosquitto as the centre`,
    packages: ['mosquitto'],
    run: async (bench) => measure(bench, await startMosquitto(bench, [])),
  },
];
