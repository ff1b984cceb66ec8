import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { createBackup } from '../../src/app/backup/create.ts';
import { unpackBackup } from '../../src/app/backup/format.ts';
import { prepareGateway, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { openStream } from '../support/sse.ts';
import { numbers, publish, streamsConfig, streamsText } from './support.ts';

test('a backup of a running gateway moves config, keys, logins and messages to another box', async () => {
  const { senders } = streamsConfig(['a']);
  senders[0].options.api_key = `\${file:keys/stream.key}`;
  const text = streamsText(['a'], { senders, http: { listen: '127.0.0.1:0' } });
  const old = prepareGateway(text);
  mkdirSync(join(old.directory, 'keys'));
  writeFileSync(join(old.directory, 'keys/stream.key'), 'a-key-in-a-file-beside-it');
  await old.start();
  old.adminKey = readFileSync(join(old.stateDir, 'admin.key'), 'utf8').trim();
  const { password } = JSON.parse((await old.cli(['user', 'add', 'probe', '--json'])).stdout);
  await publish(old, 'sensors/lost', ...numbers(50));
  const file = join(scratchDir(), 'shed.backup');
  writeFileSync(file, 'an older backup', { mode: 0o644 });
  expect((await old.cli(['backup', file])).code).toBe(0);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(readdirSync(old.stateDir)).not.toContain('backup.tmp');

  const fresh = await startGateway(streamsConfig(['other']));
  await publish(fresh, 'sensors/lost', 'from before the restore');
  expect(await fresh.cli(['restore', file])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('stop it first'),
  });
  await fresh.stop();
  const { replaced } = JSON.parse((await fresh.cli(['restore', file, '--json'])).stdout);
  expect(readdirSync(replaced).sort()).toEqual(['bridge.yaml', 'bridge.yaml.good', 'store.mdb', 'store.mdb-mirror']);

  await fresh.start();
  fresh.adminKey = old.adminKey;
  expect(readFileSync(fresh.configFile, 'utf8')).toBe(text);
  expect(await fresh.adminJson('/status')).toMatchObject({ health: { status: 'ok' }, dlq: { count: 50 } });
  expect((await connectMqtt(fresh.mqttPort, { username: 'probe', password })).connected).toBe(true);
  expect((await openStream(`${fresh.url}/events/a?token=a-key-in-a-file-beside-it`)).status).toBe(200);
});

test('a killed gateway can be backed up, and a backup that is not whole changes nothing', async () => {
  const gateway = await startGateway(streamsConfig(['a']));
  await publish(gateway, 'sensors/lost', ...numbers(3));
  await publish(gateway, 'sensors/lost', ...numbers(2));
  await gateway.kill();
  const file = join(scratchDir(), 'shed.backup');
  expect((await gateway.cli(['backup', file])).code).toBe(0);

  const good = readFileSync(file);
  const edited = (from: string, to: string) =>
    gzipSync(Buffer.from(gunzipSync(good).toString('latin1').replace(from, to), 'latin1'));
  const flipped = Buffer.from(good).fill((good.at(-6) ?? 0) ^ 1, good.length - 6, good.length - 5);
  // A short backup may have no line feed for a transfer to change.
  const withLineFeed = Buffer.from(good).fill('\n', good.length - 30, good.length - 29);
  const bad: [Buffer, string][] = [
    [good.subarray(0, good.length - 20), 'not a whole edgebridge backup'],
    [flipped, 'not a whole edgebridge backup'],
    [gunzipSync(good), 'was it unpacked'],
    [Buffer.from(good.toString()), 'saved as text'],
    [Buffer.from(withLineFeed.toString('latin1').replaceAll('\n', '\r\n'), 'latin1'), 'not a whole edgebridge backup'],
    [gzipSync('something else\n'), 'no backup header'],
    [edited('_backup":1', '_backup":3'), 'upgrade first'],
    [edited('"files":{}', '"files":{"../outside":""}'), 'names a file elsewhere'],
  ];
  const before = readdirSync(gateway.stateDir);
  for (const [content, cause] of bad) {
    writeFileSync(file, content);
    expect((await gateway.cli(['restore', file])).stderr).toContain(cause);
    expect(readdirSync(gateway.stateDir)).toEqual(before);
  }

  writeFileSync(file, good);
  const fresh = prepareGateway('');
  expect((await fresh.cli(['restore', file])).code).toBe(0);
  expect((await (await fresh.start()).adminJson('/dlq')).count).toBe(5);
});

test('a backup takes the files that the config names in its folder, and lists those elsewhere', async () => {
  const folder = scratchDir();
  mkdirSync(join(folder, 'credentials/site'), { recursive: true });
  for (const name of ['my ca.pem', 'old.pem', 'credentials/site/central.json']) writeFileSync(join(folder, name), name);
  const config = Buffer.from(`
    TLS:
      CA_FILE: my ca.pem # the site's
      key_file:
        ../elsewhere.key
    # cert_file: old.pem
    credentials_uri: file://site/central`);
  const backup = await createBackup({ configFile: join(folder, 'bridge.yaml'), config, stateDir: folder }, undefined);
  const { header } = await unpackBackup(backup);
  expect(Object.keys(header.files)).toEqual(['my ca.pem', 'credentials/site/central.json']);
  expect(header.left_out).toEqual([join(folder, '../elsewhere.key')]);

  writeFileSync(join(folder, 'my ca.pem'), Buffer.alloc(16 << 20));
  await expect(
    createBackup({ configFile: join(folder, 'bridge.yaml'), config, stateDir: folder }, undefined),
  ).rejects.toThrow(/pass 16777216 bytes at .*my ca.pem/);
});
