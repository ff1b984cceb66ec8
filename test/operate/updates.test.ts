import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type Loose, PROGRAM, prepareGateway, runCli, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';
import { freePort, spawnServer } from '../support/server-process.ts';
import { openStream } from '../support/sse.ts';
import { TcpProxy } from '../support/tcp-proxy.ts';
import { fromBroker, fromMqtt, pipeline, toMqtt, toStream } from '../support/uplink-configs.ts';
import { waitFor } from '../support/wait.ts';
import { health, numbers, publish, runningHash, sha256, streamsConfig, streamsText, verdict } from './support.ts';

const [A, AB, ABC] = [streamsText(['a']), streamsText(['a', 'b']), streamsText(['a', 'b', 'c'])];

async function takenPort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  cleanUp(() => server.close());
  return (server.address() as Loose).port as number;
}

test('every usual way of replacing the file applies it, and no connection or message is lost', async () => {
  const gateway = await startGateway(A);
  const { configFile, directory } = gateway;
  const stream = await openStream(`${gateway.url}/events/a`);
  const device = await connectMqtt(gateway.mqttPort);
  let sent = 0;
  const traffic = setInterval(() => device.publish('sensors/a/x', String(sent++), { qos: 1 }), 2);
  cleanUp(() => clearInterval(traffic));

  const link = (target: string, path: string) => {
    fs.symlinkSync(target, `${path}.link`);
    fs.renameSync(`${path}.link`, path);
  };
  const release = (name: string, text: string) => {
    fs.mkdirSync(join(directory, name));
    fs.writeFileSync(join(directory, name, 'bridge.yaml'), text);
    link(name, join(directory, 'current'));
  };
  const ways: ((text: string) => unknown)[] = [
    (text) => fs.writeFileSync(configFile, text),
    (text) => gateway.writeConfig(text),
    (text) => {
      fs.rmSync(configFile);
      fs.writeFileSync(configFile, text);
    },
    (text) => {
      release('v1', text);
      link('current/bridge.yaml', configFile);
    },
    (text) => release('v2', text),
    (text) => fs.writeFileSync(join(directory, 'v2', 'bridge.yaml'), text),
    (text) => gateway.reload(text),
    (text) => gateway.cli(['apply', '-'], text),
  ];
  for (const [index, replace] of ways.entries()) {
    const text = streamsText(['a', `s${index}`]);
    await replace(text);
    await waitFor(async () => (await runningHash(gateway)) === sha256(text), `way ${index}`, 20_000);
    expect(fs.readFileSync(configFile, 'utf8')).toBe(text);
  }
  clearInterval(traffic);
  expect((await stream.waitForMessages(sent)).map(({ payload }) => String(payload))).toEqual(numbers(sent));
  expect([stream.closed, device.connected, fs.lstatSync(configFile).isSymbolicLink()]).toEqual([false, true, true]);
});

test('SIGHUP applies a file that nothing watches, and reads its secrets again', async () => {
  const config = streamsConfig(['a'], { config_watch: { mode: 'poll', poll_interval: '1h' } });
  config.senders[0].options.api_key = `\${file:stream.key}`;
  const gateway = prepareGateway(config);
  fs.writeFileSync(join(gateway.directory, 'stream.key'), 'the-first-stream-key\n');
  await gateway.start();
  const old = await openStream(`${gateway.url}/events/a?token=the-first-stream-key`);
  expect(old.status).toBe(200);

  fs.writeFileSync(join(gateway.directory, 'stream.key'), 'the-second-stream-key\n');
  expect(await verdict(gateway, () => gateway.child.kill('SIGHUP'))).toMatchObject({
    msg: 'config applied',
    source: 'signal',
  });
  await waitFor(() => old.closed, 'the reader with the old key to be cut off');
  expect((await openStream(`${gateway.url}/events/a?token=the-second-stream-key`)).status).toBe(200);

  gateway.writeConfig(AB);
  await verdict(gateway, () => gateway.child.kill('SIGHUP'));
  expect(await runningHash(gateway)).toBe(sha256(AB));
});

test('polling finds a change', async () => {
  const gateway = await startGateway(
    streamsText(['a'], { config_watch: { mode: 'poll', poll_interval: '100ms', debounce: '0s' } }),
  );
  expect(await verdict(gateway, () => gateway.writeConfig(AB))).toMatchObject({ msg: 'config applied' });
});

test('a file that is invalid, empty, gone or cannot start changes nothing, and everything says why', async () => {
  const gateway = await startGateway(A);
  const stream = await openStream(`${gateway.url}/events/a`);
  const clash = streamsText(['b'], { broker: { listen: `127.0.0.1:${await takenPort()}` } });
  const faults: [() => unknown, RegExp][] = [
    [() => gateway.writeConfig(`${A}sendres: []\n`), /bridge.yaml:\d+:1: .*unknown key/],
    [() => gateway.writeConfig(''), /the file is empty/],
    [() => fs.rmSync(gateway.configFile), /cannot read the config/],
    [() => gateway.writeConfig(clash), /already in use/],
  ];
  for (const [fault, cause] of faults) {
    expect(await verdict(gateway, fault)).toMatchObject({ msg: 'config refused', cause: expect.stringMatching(cause) });
    expect(await health(gateway)).toEqual({ status: 'degraded', causes: ['config_refused'] });
    const { config } = await gateway.adminJson('/status');
    expect(config).toMatchObject({ hash: sha256(A), refusal: { error: expect.stringMatching(cause) } });
  }
  expect((await gateway.cli(['status'])).stdout).toContain('already in use');
  await publish(gateway, 'sensors/a/x', '1');
  await stream.waitForMessages(1);

  await verdict(gateway, () => gateway.writeConfig(A));
  expect(await health(gateway)).toEqual({ status: 'ok', causes: [] });
});

test('after a restart with a bad file, the last good config runs', async () => {
  const gateway = await startGateway(A);
  await gateway.reload(AB);
  const clash = streamsText(['b'], { broker: { listen: `127.0.0.1:${await takenPort()}` } });
  for (const bad of ['routes: [', clash, AB.slice(0, AB.indexOf('        - binding_id: to-b'))]) {
    await gateway.restart(bad);
    const { config, health } = await gateway.adminJson('/status');
    expect(config).toMatchObject({ hash: sha256(AB), source: 'last_good', previous_hash: sha256(A) });
    expect(health.status).toBe('degraded');
    expect(fs.readFileSync(gateway.configFile, 'utf8')).toBe(bad);
  }
  expect(await verdict(gateway, () => gateway.writeConfig(ABC))).toMatchObject({ msg: 'config applied' });
});

test('the last good config is found even when only the broken file named the state folder', async () => {
  const cwd = scratchDir();
  const file = join(cwd, 'bridge.yaml');
  const good = streamsText(['a'], { bridge: { state_dir: join(scratchDir(), 'elsewhere') } });
  for (const text of [good, '']) {
    fs.writeFileSync(file, text);
    const gateway = await spawnServer([process.execPath, PROGRAM, '--config', file], /"ready"/);
    cleanUp(gateway.kill);
    expect(JSON.parse((await runCli(['status', '--json'], { cwd })).stdout).config.hash).toBe(sha256(good));
    await gateway.kill();
  }
});

test('a valid start of the running file needs an explicit apply', async () => {
  const gateway = await startGateway(AB);
  const half = AB.slice(0, AB.indexOf('        - binding_id: to-b'));
  const refused = { msg: 'config refused', cause: expect.stringContaining('half copied') };
  expect(await verdict(gateway, () => fs.truncateSync(gateway.configFile, half.length))).toMatchObject(refused);
  expect(await verdict(gateway, () => gateway.child.kill('SIGHUP'))).toMatchObject(refused);
  expect((await gateway.cli(['apply', gateway.configFile])).code).toBe(0);
  expect(await runningHash(gateway)).toBe(sha256(half));
});

test('a copy that stalls at a valid point is not applied until its writer closes the file', async () => {
  const gateway = await startGateway(A);
  const half = ABC.indexOf('        - binding_id: to-c');
  const copy = fs.openSync(gateway.configFile, 'w');
  const waiting = { msg: 'config refused', cause: expect.stringContaining('still being written') };
  expect(await verdict(gateway, () => fs.writeSync(copy, ABC.slice(0, half)))).toMatchObject(waiting);
  await gateway.stop();
  await gateway.start();
  expect(await runningHash(gateway)).toBe(sha256(A));
  fs.writeSync(copy, ABC.slice(half));
  expect(await verdict(gateway, () => fs.closeSync(copy))).toMatchObject({ msg: 'config applied' });
  expect(await runningHash(gateway)).toBe(sha256(ABC));
});

test('the process that reads configs is there only while it is needed, and its death harms nothing', async () => {
  const gateway = await startGateway(A);
  const children = () => fs.readFileSync(`/proc/${gateway.pid}/task/${gateway.pid}/children`, 'utf8').trim();
  await waitFor(() => children() === '', 'the reader to leave');
  await gateway.reload(AB);
  if (children()) process.kill(Number(children()), 'SIGKILL');
  await waitFor(() => children() === '', 'the reader to be reaped');
  await gateway.reload(ABC);
  expect(await runningHash(gateway)).toBe(sha256(ABC));
});

test('apply names the lines of the file that it sent, and leaves bridge.yaml alone', async () => {
  const gateway = await startGateway(A);
  const file = join(gateway.directory, 'next.yaml');
  fs.writeFileSync(file, 'bridge:\n  idd: shed\n');
  expect(await gateway.cli(['apply', file])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`${file}:2:3: `),
  });
  expect((await gateway.adminJson('/status')).config.refusal.error).toMatch(/^\(api\):2:3: /);
  await expect(
    gateway.reload(streamsText(['a'], { broker: { listen: `127.0.0.1:${await takenPort()}` } })),
  ).rejects.toThrow('in use');
  expect(fs.readFileSync(gateway.configFile, 'utf8')).toBe(A);
  expect(fs.readdirSync(gateway.directory).sort()).toEqual(['bridge.yaml', 'next.yaml', 'state']);
  expect((await gateway.cli(['apply'])).code).toBe(2);
});

test("rollback goes back, also after a restart, and keeps the file's mode", async () => {
  const gateway = await startGateway(A);
  fs.chmodSync(gateway.configFile, 0o640);
  expect((await gateway.admin('/config/rollback', { method: 'POST' })).status).toBe(409);
  await gateway.reload(AB);
  await gateway.stop();
  await gateway.start();
  expect((await gateway.cli(['apply', '--rollback'])).stdout).toContain(sha256(A).slice(0, 12));
  expect(fs.readFileSync(gateway.configFile, 'utf8')).toBe(A);
  expect(fs.statSync(gateway.configFile).mode & 0o777).toBe(0o640);
  expect((await gateway.adminJson('/status')).config).toMatchObject({ hash: sha256(A), previous_hash: sha256(AB) });
});

test('of two edits of one config, only the first is taken', async () => {
  const gateway = await startGateway(A);
  const put = async (body: string) =>
    (await gateway.admin(`/config?base=${sha256(A)}`, { method: 'PUT', body })).status;
  expect((await Promise.all([put(AB), put(ABC)])).sort()).toEqual([200, 409]);
  expect(await runningHash(gateway)).toBe(sha256(fs.readFileSync(gateway.configFile, 'utf8')));
  expect((await health(gateway)).status).toBe('ok');
});

test('secrets are masked, and survive an edit', async () => {
  const config = streamsConfig(['a']);
  config.senders[0].options.api_key = 'a-stream-key: with #marks';
  const gateway = await startGateway(config);
  const original = fs.readFileSync(gateway.configFile, 'utf8');
  const { text } = await gateway.adminJson('/config');
  expect(text).not.toMatch(/a-stream-key|admin-key-for/);

  const validate = (body: string) => gateway.adminJson('/config/validate', { method: 'POST', body });
  expect(await validate(text)).toEqual({ valid: true, problems: [] });
  expect(await validate(`oops: 1\n${text}`)).toMatchObject({ valid: false, problems: [{ line: 1, column: 1 }] });
  expect((await validate(text.replace(/__secret_\w{12}/, '__secret_000000000000'))).valid).toBe(false);
  expect((await health(gateway)).status).toBe('ok');

  await gateway.reload(text.replace('/events/a', '/events/z'));
  expect(fs.readFileSync(gateway.configFile, 'utf8')).toBe(original.replace('/events/a', '/events/z'));
  expect((await gateway.adminJson('/config')).previous_text).toBe(text);
});

test("a removed sender's backlog is reported, and becomes dead letters on request", async () => {
  const gateway = await startGateway(pipeline([fromBroker(), toStream(), toMqtt(await freePort())]));
  await publish(gateway, 'sensors/x', ...numbers(20));
  expect((await gateway.cli(['dlq', 'collect', 'out'])).stderr).toContain('is in the config');
  await gateway.reload(pipeline([fromBroker(), toStream()]));
  expect((await gateway.cli(['status'])).stdout).toContain('no longer has sender out, and 20 messages wait');
  expect((await gateway.cli(['dlq', 'collect', 'out'])).stdout).toBe('20 messages are now dead letters.\n');
  const query = '/dlq/messages?sender_id=out&error_code=SENDER_REMOVED';
  expect((await gateway.adminJson(query)).messages).toHaveLength(20);
  expect((await health(gateway)).status).toBe('ok');
});

test('a removed filter is unsubscribed upstream, on the same connection', async () => {
  const upstream = await startGateway({ broker: {} });
  const proxy = await TcpProxy.start(upstream.mqttPort);
  cleanUp(() => proxy.close());
  const reading = (...filters: string[]) => pipeline([fromMqtt(proxy.port, {}, filters), toStream()]);
  const gateway = await startGateway(reading('kept/#', 'dropped/#'));
  await gateway.waitUntilSubscribed();
  const stream = await openStream(`${gateway.url}/events/live`);
  await gateway.reload(reading('kept/#'));
  await gateway.waitUntilSubscribed();

  const before = proxy.bytesFrom.server;
  await publish(upstream, 'dropped/x', 'x'.repeat(10_000));
  await publish(upstream, 'kept/x', '1');
  expect(await stream.waitForMessages(1)).toMatchObject([{ subject: 'kept/x' }]);
  expect(proxy.bytesFrom.server - before).toBeLessThan(10_000);
  expect(proxy.connections).toBe(1);
});
