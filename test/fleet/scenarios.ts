// What must hold with any broker as the centre.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { CentreLink } from '../../src/cli/fleet/centre-link.ts';
import { Rollout } from '../../src/cli/fleet/rollout.ts';
import { VERSION } from '../../src/core/version.ts';
import type { Loose } from '../support/gateway-process.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { cleanUp } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';
import { loginOf, openFleet, passwordOf, sha256 } from './support.ts';

/** Passes data on until it has passed so many writes, in either direction, and loses the next with its connection. */
async function startBreakingLink(port: number) {
  const link = { port: 0, writesLeft: Number.POSITIVE_INFINITY };
  const server = createServer({ noDelay: true }, (client) => {
    const ends = [client, connect({ host: '127.0.0.1', port, noDelay: true })];
    for (const [index, end] of ends.entries()) {
      const other = ends[1 - index];
      end.on('error', () => {}).on('close', () => other?.end());
      end.on('data', (chunk) => {
        if (link.writesLeft-- !== 0) other?.write(chunk);
        else for (const socket of ends) socket.destroy();
      });
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanUp(() => void server.close());
  return Object.assign(link, { port: (server.address() as AddressInfo).port });
}

export function fleetScenarios(startCentre: () => Promise<{ port: number }>) {
  const open = async () => openFleet((await startCentre()).port);

  test('one template serves two sites, and one that was off takes only the newest', async () => {
    const fleet = await open();
    const [shed, barn] = await Promise.all([fleet.startSite('shed'), fleet.startSite('barn')]);
    expect(await fleet.until('shed', ({ health }) => health === 'ok')).toMatchObject({
      online: true,
      version: VERSION,
      config: await shed.runningHash(),
      causes: [],
      backlog: 0,
      last_update: null,
    });
    barn.link.cut();
    await fleet.until('barn', ({ online }) => !online);
    const { sites } = JSON.parse((await fleet.cli('list', '--json')).stdout);
    expect(sites).toMatchObject([
      {
        name: 'barn',
        online: false,
        version: VERSION,
        config: await barn.runningHash(),
        last_seen: expect.any(String),
      },
      { name: 'shed', online: true },
    ]);

    const [older, newest] = ['older', 'newest'].map((id) => fleet.template({ bridge: { id } })) as [string, string];
    expect(await fleet.push(older, '--all', '--offline-wait', '0')).toMatchObject({
      code: 1,
      stdout: '1 confirmed, 1 waiting\n',
    });
    // The command can end before the broker has passed its last order on to us.
    const stale = await waitFor(() => fleet.latest('fleet/barn/config'));
    const pushed = fleet.push(newest, '--site', 'barn', 'shed');
    await waitFor(() => fleet.latest('fleet/barn/config') !== stale);
    barn.link.restore();
    expect(await pushed).toMatchObject({ code: 0, stdout: '2 confirmed\n' });
    for (const site of [shed, barn]) expect(readFileSync(site.configFile, 'utf8')).toBe(newest);
    expect(barn.logs.filter(({ msg }) => msg === 'config applied')).toHaveLength(1);
    expect(fleet.operator.payloads().join()).not.toContain('password-of');

    const intruder = await connectMqtt(fleet.port, loginOf('mill'));
    for (const topic of ['fleet/shed/status', 'fleet/shed/config', 'fleet/mill/config'])
      await expect(intruder.publishAsync(topic, '{}', { qos: 1 })).rejects.toThrow(/not authorized/i);
    await shed.stop();
    await fleet.until('shed', ({ online }) => !online);
  });

  test('a push converges whichever write the link breaks at', async () => {
    const fleet = await open();
    const link = await startBreakingLink(fleet.port);
    const shed = await fleet.startSite('shed', fleet.template(), { through: link.port });
    const centre = await CentreLink.open({ broker: `127.0.0.1:${fleet.port}`, ...loginOf('operator') });
    cleanUp(() => centre.close());
    const plan = { key: fleet.key.privateKey, atOnce: 1, timeoutMs: 30_000, offlineWaitMs: 30_000, onProgress() {} };
    let step = 0;
    do {
      // Another keep-alive makes another connection.
      const text = fleet.template({ remote: { keep_alive: 40 + step } });
      const order = { content: { kind: 'config', config: sha256(text) }, body: gzipSync(text) } as const;
      link.writesLeft = step++;
      expect(await new Rollout(centre, ['shed'], { ...plan, ...order }).run()).toMatchObject([{ state: 'confirmed' }]);
      expect(readFileSync(shed.configFile, 'utf8')).toBe(text);
    } while (link.writesLeft < 0);
    expect(step).toBeGreaterThan(6);
  });

  /** A site, its centre, and another broker that a pushed config may lead it to. */
  async function siteAndWrongBroker(confirm_within: string) {
    const [fleet, elsewhere] = await Promise.all([open(), open()]);
    const original = fleet.template({ fleet: { confirm_within } });
    const shed = await fleet.startSite('shed', original);
    return {
      ...{ fleet, elsewhere, original, shed },
      astray: (changes: Loose) => fleet.template({ remote: { url: `mqtt://127.0.0.1:${elsewhere.port}` }, ...changes }),
      onTrial: () => elsewhere.until('shed', ({ last_update }) => last_update.state === 'on_trial'),
      dataAt: ({ operator }: typeof fleet) =>
        operator.received.filter(({ topic }) => topic === 'sites/shed/sensors/t').map(({ payload }) => String(payload)),
    };
  }

  test('a push that leads elsewhere is rolled back, also by a power cut, and the backlog goes only to the centre', async () => {
    const { fleet, elsewhere, original, shed, astray, onTrial, dataAt } = await siteAndWrongBroker('1s');

    const lockedOut = fleet.template({ remote: { username: 'nobody' }, fleet: { confirm_within: '1s' } });
    expect(await fleet.push(lockedOut, '--site', 'shed')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/shed: rolled back: it did not reach the centre within 1s/),
    });
    // The command ends on the site's report, and the status that replaces its will comes after that.
    expect(await fleet.until('shed', ({ online }) => online)).toMatchObject({ config: sha256(original) });
    expect(fleet.status('shed').edited_locally).toBeUndefined();

    const patient = astray({ fleet: { confirm_within: '10m' } });
    const pushed = fleet.push(patient, '--site', 'shed');
    await onTrial();
    const sensor = await connectMqtt(shed.mqttPort);
    const readings = Array.from({ length: 200 }, (_, index) => String(index));
    await Promise.all(readings.map((reading) => sensor.publishAsync('sensors/t', reading, { qos: 1 })));
    expect(await shed.runningHash()).toBe(sha256(patient));
    await shed.kill();
    await shed.start();
    expect(await pushed).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/rolled back: the gateway restarted/),
    });
    expect([await shed.runningHash(), readFileSync(shed.configFile, 'utf8')]).toEqual([sha256(original), original]);
    await waitFor(() => dataAt(fleet).length >= readings.length);
    expect([dataAt(fleet), dataAt(elsewhere)]).toEqual([readings, []]);
    expect(JSON.stringify(shed.logs)).not.toContain(passwordOf('shed'));
  });

  test('a trial that runs out during a slow stop sends no backlog to the wrong broker', async () => {
    const { fleet, elsewhere, original, shed, astray, onTrial, dataAt } = await siteAndWrongBroker('3s');
    // The stop waits for a request that is never answered.
    const silent = createServer((socket) => socket.on('error', () => {}).resume()).listen(0, '127.0.0.1');
    cleanUp(() => silent.close());
    await once(silent, 'listening');
    const webhook = `http://127.0.0.1:${(silent.address() as AddressInfo).port}/`;
    const slowToStop = astray({
      fleet: { confirm_within: '3s' },
      bridge: { drain_timeout: '4s' },
      flows: [...parse(original).flows, { from: 'slow', to: { webhook } }],
    });
    const sensor = await connectMqtt(shed.mqttPort);
    const pushed = fleet.push(slowToStop, '--site', 'shed');
    await onTrial();
    await Promise.all([
      once(silent, 'connection'),
      ...['sensors/t', 'slow'].map((topic) => sensor.publishAsync(topic, '1', { qos: 1 })),
    ]);
    await shed.stop();
    await shed.start();
    expect((await pushed).code).toBe(1);
    await waitFor(() => dataAt(fleet).length + dataAt(elsewhere).length > 0);
    expect([dataAt(fleet), dataAt(elsewhere)]).toEqual([['1'], []]);
  });
}
