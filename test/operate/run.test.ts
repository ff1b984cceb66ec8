import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { InstanceLock } from '../../src/app/instance-lock.ts';
import { prepareGateway, runCli, shippedConfig, startGateway } from '../support/gateway.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';
import { freePort } from '../support/server-process.ts';
import { openStream } from '../support/sse.ts';
import { fromMqtt, pipeline, toStream } from '../support/uplink-configs.ts';
import { health, publish, streamsConfig, streamsText } from './support.ts';

const keyless = () => streamsText(['a'], { http: { listen: '127.0.0.1:0' } });

test('SIGTERM delivers what was acknowledged, exits with 0 and frees the state folder', async () => {
  const gateway = await startGateway(shippedConfig());
  const stream = await openStream(`${gateway.url}/events/temperature`);
  await publish(gateway, 'sensors/temperature/a', '1', '2', '3');
  expect(await gateway.stop()).toBe(0);
  expect(await stream.waitForMessages(3)).toMatchObject([{ payload: 1 }, { payload: 2 }, { payload: 3 }]);
  expect(readdirSync(gateway.stateDir)).not.toContain('gateway.sock');
});

test('a second gateway on the same state is refused, and what kill -9 leaves is not', async () => {
  // Longer than a socket's path may be.
  const directory = join(scratchDir(), 'deep-'.repeat(30));
  mkdirSync(directory);
  const gateway = await startGateway(streamsConfig(['a']), { directory });
  const second = await gateway.cli(['run']);
  expect(second.code).toBe(1);
  expect(second.stderr).toContain(`in use by another edgebridge (process ${gateway.pid})`);
  await gateway.kill();
  expect(existsSync(join(gateway.stateDir, 'gateway.sock'))).toBe(true);
  await gateway.start();
  expect((await gateway.cli(['status'])).code).toBe(0);
});

test('the generated admin key is private, lasts through a restart and reaches no log', async () => {
  const gateway = await startGateway(keyless());
  const file = join(gateway.stateDir, 'admin.key');
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(statSync(join(gateway.stateDir, 'gateway.sock')).mode & 0o777).toBe(0o600);
  expect((await gateway.admin('/status')).status).toBe(401);
  gateway.adminKey = readFileSync(file, 'utf8').trim();
  await gateway.restart();
  expect((await gateway.admin('/status')).status).toBe(200);
  expect(JSON.stringify(gateway.logs)).not.toContain(gateway.adminKey);
});

test('an emptied key file opens nothing', async () => {
  const gateway = prepareGateway(keyless());
  mkdirSync(gateway.stateDir);
  writeFileSync(join(gateway.stateDir, 'admin.key'), '');
  gateway.adminKey = '';
  await gateway.start();
  expect((await gateway.admin('/status')).status).toBe(401);
  expect(readFileSync(join(gateway.stateDir, 'admin.key'), 'utf8')).toMatch(/^[\w-]{32}\n$/);
});

test("GoBridge's variable gives the admin key", async () => {
  const gateway = await startGateway(keyless(), { env: { GOBRIDGE_ADMIN_API_KEY: 'a-key-from-the-environment' } });
  gateway.adminKey = 'a-key-from-the-environment';
  expect((await gateway.admin('/status')).status).toBe(200);
});

test('of many starts at once after a crash, one gets the state folder', async () => {
  const gateway = await startGateway(streamsConfig(['a']));
  await gateway.kill();
  const locks = Array.from({ length: 8 }, () => new InstanceLock());
  const outcomes = await Promise.allSettled(locks.map((lock) => lock.acquire(gateway.stateDir)));
  for (const lock of locks) lock.release();
  expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
  expect(readdirSync(gateway.stateDir).join()).not.toMatch(/claim|sock/);
});

test('a holder that hangs up without an answer, as when it is out of descriptors, keeps the state folder', async () => {
  const stateDir = scratchDir();
  const holder = createServer((socket) => socket.destroy()).listen(join(stateDir, 'gateway.sock'));
  cleanUp(() => holder.close());
  await expect(new InstanceLock().acquire(stateDir)).rejects.toThrow('in use by another edgebridge');
});

test('check and run refuse change-me keys in the same words', async () => {
  const config = streamsConfig(['a']);
  config.http.admin_api_key = 'change-me-before-you-deploy';
  config.senders[0].options.api_key = 'CHANGEME-0123456789';
  const gateway = prepareGateway(config);
  const run = await gateway.cli(['run']);
  expect(run.code).toBe(2);
  expect(run.stderr).toMatch(/http.admin_api_key: this is still a "change-me".*\n.*options.api_key: this is still/);
  expect(await runCli(['check', gateway.configFile])).toEqual(run);
});

test('a missing or bad file with no last good one exits with 2', async () => {
  const missing = await runCli([], { cwd: scratchDir() });
  expect(missing).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/cannot read the config.*bridge.yaml.*example to copy/),
  });
  const bad = await prepareGateway('recievers: []\n').cli(['run']);
  expect(bad).toMatchObject({ code: 2, stderr: expect.stringContaining('bridge.yaml:1:1') });
});

test('--listen wins over the file, and ready is logged at any level', async () => {
  const port = await freePort();
  const config = streamsConfig(['a'], { bridge: { log_level: 'error' } });
  const gateway = await startGateway(config, { args: ['--listen', `127.0.0.1:${port}`] });
  expect(gateway.port('http')).toBe(port);
});

test('a state folder that cannot be made still streams, and status still finds the gateway', async () => {
  const gateway = prepareGateway(streamsConfig(['a'], { http: { listen: `127.0.0.1:${await freePort()}` } }));
  writeFileSync(gateway.stateDir, 'a file in the way');
  await gateway.start();
  const stream = await openStream(`${gateway.url}/events/a`);
  await publish(gateway, 'sensors/a/1', '7');
  expect(await stream.waitForMessages(1)).toMatchObject([{ payload: 7 }]);
  expect(await health(gateway)).toEqual({ status: 'degraded', causes: ['store_unavailable'] });
  expect((await gateway.cli(['status'])).stdout).toContain('the store is unavailable');
});

test("GoBridge's seeding flag records filters and exits", async () => {
  const gateway = prepareGateway(pipeline([fromMqtt(await freePort()), toStream()]));
  const seed = (value: string) => runCli(['-config', gateway.configFile, '-seed-managed-subscriptions', value]);
  const seeded = await seed('upstream=old/#,a=b');
  expect(seeded.code).toBe(0);
  expect(JSON.parse(seeded.stdout)).toMatchObject({ session: 'upstream', filters: ['old/#', 'a=b'] });
  expect(await seed('nobody')).toMatchObject({ code: 2, stderr: expect.stringContaining('"nobody"') });
});

test('commands say so when nothing runs', async () => {
  const gateway = prepareGateway(streamsConfig(['a']));
  expect(await gateway.cli(['status'])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^no gateway is running/),
  });
  expect((await runCli(['status', '--url', 'shed:8080'])).code).toBe(2);
});
