import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { prepareGateway, shippedConfig, startGateway } from '../support/gateway.ts';
import { openStream } from '../support/sse.ts';
import { persistent, RawClient, until } from './support.ts';

test('after kill -9 all that was acknowledged is there, and retained messages refill the snapshots', async () => {
  const gateway = await startGateway(shippedConfig());
  const connect = (options = {}) => RawClient.connect(gateway.mqttPort, options);
  const absent = await connect(persistent('absent'));
  await absent.subscribe('sensors/#');
  await absent.disconnect();
  await (await connect(persistent('deaf', { acknowledges: false }))).subscribe('sensors/#');
  const publisher = await connect();
  const publish = (n) => publisher.publishPacket(`sensors/temperature/${n}`, `${n}`, { retain: true });
  let sent = 0;
  const publishing = setInterval(() => publisher.send(publish(sent++), publish(sent++)), 1);
  for (let n = 0; n < 300; n++) await publisher.next('puback');
  await gateway.kill();
  clearInterval(publishing);
  await publisher.closed;
  const acknowledged = publisher.packets.filter(({ cmd }) => cmd === 'puback').map((_, n) => `${n}`);

  await gateway.restart();
  for (const clientId of ['absent', 'deaf']) {
    const back = await connect(persistent(clientId));
    await back.received(acknowledged.length);
    expect(back.payloads.slice(0, acknowledged.length)).toEqual(acknowledged);
  }
  const stream = await openStream(`${gateway.url}/events/temperature?snapshot=1`);
  const snapshot = () => stream.named('snapshot').map(({ data }) => `${data.payload}`);
  await until(() => expect(snapshot()).toEqual(expect.arrayContaining(acknowledged)));
});

test('the broker sender republishes to subscribers and other routes, and never to its own', async () => {
  const config = shippedConfig();
  config.receivers.push({ id: 'all', transport: 'broker', topics: [{ topic: '#' }] });
  config.senders.push({ id: 'local', transport: 'broker', options: { retain: true } });
  config.bindings.push({ id: 'to-local', sender_id: 'local', address: 'sensors/temperature/copy' });
  config.routes.push({ id: 'copy', receiver_id: 'all', bindings: ['to-local'] });
  const gateway = await startGateway(config);
  const stream = await openStream(`${gateway.url}/events/temperature`);
  const client = await RawClient.connect(gateway.mqttPort);
  await client.subscribe('#', { rap: true });
  await client.publish('raw', '21.5', { properties: { userProperties: { site: 'shed' } } });
  await client.sync();
  expect(client.messages).toMatchObject([
    { topic: 'raw', retain: false },
    { topic: 'sensors/temperature/copy', retain: true, properties: { userProperties: { site: 'shed' } } },
  ]);
  expect(await stream.waitForMessages(1)).toMatchObject([{ payload: 21.5, headers: { site: 'shed' } }]);
});

test('`user` works on a gateway that has never run, on a running one and on a stopped one', async () => {
  const gateway = prepareGateway({ ...shippedConfig(), broker: { allow_anonymous: false } });
  const code = async (username, password) => (await RawClient.connect(gateway.mqttPort, { username, password })).code;
  const first = await gateway.cli(['user', 'add', 'pump', '--publish', 'tele/pump/#', '--json']);
  const { password, ...added } = JSON.parse(first.stdout);
  expect(added).toMatchObject({ name: 'pump', publish: ['tele/pump/#'], subscribe: [] });

  await gateway.start();
  const pump = await RawClient.connect(gateway.mqttPort, { clientId: 'p1', username: 'pump', password });
  const second = await gateway.cli(['user', 'add', 'a/b c', '--password-stdin'], 'chosen secret\n');
  expect(second.stdout).toContain(`MqttPort ${gateway.mqttPort}`);
  expect(second.stdout).not.toContain('chosen secret');
  expect([await code('a/b c', 'chosen secret'), await code('pump', 'wrong')]).toEqual([0, 0x86]);
  expect((await gateway.adminJson('/broker/devices')).devices[0]).toMatchObject({
    client_id: 'p1',
    user: 'pump',
    version: '5',
  });
  expect((await gateway.adminJson('/broker/refusals')).refusals).toMatchObject([{ user: 'pump', cause: 'bad_login' }]);
  expect(await gateway.cli(['user', 'add', 'pump'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('exists'),
  });
  expect((await gateway.cli(['user', 'remove', 'pump'])).code).toBe(0);
  await pump.closed;

  await gateway.stop();
  expect((await gateway.cli(['user', 'list'])).stdout).toBe('USER   PUBLISH  SUBSCRIBE\na/b c  #        #\n');
});

test('the admin API refuses a login that is badly described', async () => {
  const gateway = await startGateway(shippedConfig());
  const bodies = [
    [],
    { name: 7 },
    { name: 'a\n' },
    { name: 'a', pubish: ['x'] },
    { name: 'a', publish: 'x' },
    { name: 'a', publish: ['a#'] },
    { name: 'a', password: '' },
  ];
  for (const json of bodies) expect((await gateway.admin('/broker/users', { json })).status).toBe(400);
  expect((await gateway.admin('/broker/users/nobody', { method: 'DELETE' })).status).toBe(404);
  expect(await gateway.adminJson('/broker/users')).toEqual({ users: [] });

  const client = await RawClient.connect(gateway.mqttPort, persistent('old/device'));
  const away = await RawClient.connect(gateway.mqttPort, persistent('away'));
  await away.disconnect();
  const forget = async (id) =>
    (await gateway.admin(`/broker/sessions/${id}?if_away=true`, { method: 'DELETE' })).status;
  expect([await forget('old%2Fdevice'), await forget('away')]).toEqual([409, 200]);
  await gateway.adminJson('/broker/sessions/old%2Fdevice', { method: 'DELETE' });
  expect((await client.next('disconnect')).reasonCode).toBe(0x98);
  expect(await gateway.adminJson('/broker/sessions')).toEqual({ sessions: [] });
});

test('a login is changed by API or command, and never over a change that the caller has not seen', async () => {
  const gateway = await startGateway(shippedConfig());
  const seen = await gateway.adminJson('/broker/users', { json: { name: 'a/b', publish: ['x/y, z/#', 'geo/1,2'] } });
  expect(seen).toMatchObject({ publish: ['x/y', 'z/#', 'geo/1,2'], subscribe: [] });
  const put = (json) => gateway.admin('/broker/users/a%2Fb', { method: 'PUT', json });
  expect((await put({ version: seen.version, subscribe: ['cmnd/%u/#'] })).status).toBe(200);
  expect((await put({ version: seen.version, publish: ['#'] })).status).toBe(409);
  expect((await gateway.admin(`/broker/users/a%2Fb?version=${seen.version}`, { method: 'DELETE' })).status).toBe(409);
  expect((await gateway.admin('/broker/users/nobody', { method: 'PUT', json: {} })).status).toBe(404);
  const { stdout } = await gateway.cli(['user', 'set', 'a/b', '--deny', 'z/secret', '--password', 'another', '--json']);
  expect(JSON.parse(stdout)).toMatchObject({ publish: seen.publish, subscribe: ['cmnd/%u/#'], deny: ['z/secret'] });
  expect((await RawClient.connect(gateway.mqttPort, { username: 'a/b', password: 'another' })).code).toBe(0);
});

test('with a damaged store it still streams, and logins still work', async () => {
  const gateway = await startGateway(shippedConfig());
  const { password } = await gateway.adminJson('/broker/users', { json: { name: 'pump' } });
  await gateway.stop();
  writeFileSync(join(gateway.stateDir, 'store.mdb'), Buffer.alloc(65_536, 7));
  await gateway.restart();
  expect((await RawClient.connect(gateway.mqttPort, { username: 'pump', password })).code).toBe(0);
  expect((await RawClient.connect(gateway.mqttPort, { username: 'pump', password: 'no' })).code).toBe(0x86);
  const stream = await openStream(`${gateway.url}/events/other`);
  await (await RawClient.connect(gateway.mqttPort)).publish('sensors/door', '1');
  await stream.waitForMessages(1);
});

test('reloads that replace the receiver keep the connections, and lose no message', async () => {
  const gateway = await startGateway(shippedConfig());
  const stream = await openStream(`${gateway.url}/events/other`);
  const client = await RawClient.connect(gateway.mqttPort);
  let sent = 0;
  const publishing = setInterval(() => client.send(client.publishPacket('sensors/n', `${sent++}`)), 1);
  for (let n = 1; n <= 5; n++) {
    const config = { ...shippedConfig(), broker: { max_connections: 100 + n } };
    config.receivers[0].topics.push({ topic: `extra/${n}` });
    await gateway.reload(config);
  }
  clearInterval(publishing);
  expect((await stream.waitForMessages(sent)).map(({ payload }) => payload)).toEqual([...Array(sent).keys()]);
});
