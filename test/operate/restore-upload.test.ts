import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, createReadStream, existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { unpackBackup } from '../../src/app/backup/format.ts';
import { PendingRestore } from '../../src/app/backup/pending-restore.ts';
import { startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { numbers, publish, streamsConfig, streamsText } from './support.ts';

const history = randomBytes(700_000);
const text = streamsText(['a'], { http: { listen: '127.0.0.1:0' } });
let old: { backup: Buffer; withoutHistory: Buffer; key: string; password: string };

async function backedUp() {
  if (old) return old;
  const gateway = await startGateway(text);
  const key = readFileSync(join(gateway.stateDir, 'admin.key'), 'utf8').trim();
  gateway.adminKey = key;
  const { password } = await gateway.adminJson('/broker/users', { json: { name: 'probe' } });
  await publish(gateway, 'sensors/lost', ...numbers(5));
  writeFileSync(join(gateway.stateDir, 'history.mdb'), history);
  writeFileSync(join(gateway.stateDir, 'history.mdb-journal-1'), 'latest');
  const download = async (path) => Buffer.from(await (await gateway.admin(path)).arrayBuffer());
  old = { backup: await download('/backup'), withoutHistory: await download('/backup?history=false'), key, password };
  return old;
}

function saved(backup: Buffer) {
  const file = join(scratchDir(), 'shed.backup');
  writeFileSync(file, backup);
  return file;
}

function withHeader(backup: Buffer, change: object) {
  const bytes = gunzipSync(backup);
  const end = bytes.indexOf('\n');
  const header = { ...JSON.parse(bytes.toString('utf8', 0, end)), ...change };
  return gzipSync(Buffer.concat([Buffer.from(JSON.stringify(header)), bytes.subarray(end)]));
}

/** Takes on the ports of the latest start. */
const follow = (gateway) => Object.assign(gateway, { ready: gateway.logs.findLast(({ msg }) => msg === 'ready') });

test('an uploaded backup replaces the config, keys, logins, messages and history of a running gateway', async () => {
  const { backup, key, password } = await backedUp();
  const fresh = await startGateway(streamsConfig(['other']));
  writeFileSync(join(fresh.stateDir, 'history.mdb'), 'its own');
  const { stdout, stderr } = await fresh.cli(['restore', saved(backup), '--restart', '--json']);
  expect(stderr).toBe('');
  const { state, replaced } = JSON.parse(stdout);
  follow(fresh).adminKey = key;
  expect([state, readFileSync(fresh.configFile, 'utf8')]).toEqual(['restored', text]);
  expect(await fresh.adminJson('/status')).toMatchObject({ health: { status: 'ok' }, dlq: { count: 5 } });
  expect((await connectMqtt(fresh.mqttPort, { username: 'probe', password })).connected).toBe(true);
  expect(readFileSync(join(fresh.stateDir, 'history.mdb')).equals(history)).toBe(true);
  expect(readFileSync(join(fresh.stateDir, 'history.mdb-journal-1'), 'utf8')).toBe('latest');
  expect(readFileSync(join(replaced, 'history.mdb'), 'utf8')).toBe('its own');

  const { run } = await fresh.adminJson('/restart');
  expect((await fresh.cli(['restart'])).code).toBe(0);
  expect((await follow(fresh).adminJson('/restart')).run).not.toBe(run);
  expect(await fresh.stop()).toBe(0);
  expect(existsSync(join(fresh.stateDir, 'gateway.sock'))).toBe(false);
});

test('a bad upload changes nothing, and a backup that cannot start is undone', async () => {
  const { backup } = await backedUp();
  const gateway = await startGateway(streamsConfig(['other']));
  await publish(gateway, 'sensors/lost', 'its own');
  const before = readFileSync(gateway.configFile, 'utf8');
  for (const [body, cause] of [
    [backup.subarray(0, -9), 'not a whole edgebridge backup'],
    [Buffer.from('bridge: {}'), 'it is not gzip'],
    [withHeader(backup, { config: btoa('no_such_section: 1') }), 'no_such_section'],
    [withHeader(backup, { history_files: { 'history.mdb': 2 ** 50 } }), 'are free'],
    [withHeader(backup, { history_files: { 'history.mdb': 10 } }), 'not a whole edgebridge backup'],
    [withHeader(backup, { history_files: { '../admin.key': history.length + 6 } }), 'unknown file'],
  ]) {
    const reply = await gateway.admin('/restore', { method: 'POST', body });
    expect([reply.status, (await reply.json()).error]).toEqual([422, expect.stringContaining(cause)]);
  }
  const large = saved(randomBytes(20 << 20));
  expect((await gateway.cli(['restore', large, '--restart'])).stderr).toContain('it is not gzip');
  expect(await gateway.adminJson('/restore')).toEqual({ last: null });

  const needsSecret = streamsText(['a'], { http: { listen: '127.0.0.1:0', admin_api_key: `\${NOT_SET_ON_THIS_BOX}` } });
  const file = saved(withHeader(backup, { config: btoa(needsSecret) }));
  const { code, stderr } = await gateway.cli(['restore', file, '--restart']);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/runs as before: .*NOT_SET_ON_THIS_BOX/s)]);
  expect(await follow(gateway).adminJson('/status')).toMatchObject({ health: { status: 'ok' }, dlq: { count: 1 } });
  expect(readFileSync(gateway.configFile, 'utf8')).toBe(before);
  expect(existsSync(join(gateway.stateDir, 'history.mdb'))).toBe(false);
});

test('a start finishes a restore that a power cut interrupted, and keeps history that the backup lacks', async () => {
  const { withoutHistory, key } = await backedUp();
  const gateway = await startGateway(streamsConfig(['other']));
  await gateway.stop();
  const { stateDir, configFile } = gateway;
  writeFileSync(join(stateDir, 'history.mdb'), 'its own');
  const ownStore = readFileSync(join(stateDir, 'store.mdb'));
  const backup = await unpackBackup(createReadStream(saved(withoutHistory)));
  const restore = await PendingRestore.stage(backup, { stateDir, configFile });
  await restore.putInPlace();
  // As if the power had gone just after the old files were set aside.
  renameSync(join(stateDir, 'store.mdb'), join(stateDir, 'restore.pending/store.mdb'));
  cpSync(join(restore.replaced, 'bridge.yaml'), configFile);

  await gateway.start();
  gateway.adminKey = key;
  await gateway.waitForLog('restored a backup');
  expect((await gateway.adminJson('/dlq')).count).toBe(5);
  expect(readFileSync(join(restore.replaced, 'store.mdb')).equals(ownStore)).toBe(true);
  expect(readFileSync(join(stateDir, 'history.mdb'), 'utf8')).toBe('its own');
});

test('under systemd, a restart is a clean exit', async () => {
  const gateway = await startGateway(streamsConfig(['a']), { env: { NOTIFY_SOCKET: join(scratchDir(), 'none') } });
  expect((await gateway.admin('/restart', { method: 'POST' })).status).toBe(202);
  await once(gateway.child, 'exit');
  expect(gateway.child.exitCode).toBe(0);
});
