import { createHash, pbkdf2Sync } from 'node:crypto';
import { expect, test } from 'vitest';
import { persistent, startBroker, until, withUser } from './support.ts';

test('a name that is given must be right, even where anonymous clients are welcome', async () => {
  const running = await startBroker();
  const login = await withUser(running, 'pump');
  const code = async (options) => (await running.connect(options)).code;
  expect([await code({}), await code(login), await code(login)]).toEqual([0, 0, 0]);
  expect(await code({ ...login, password: 'wrong', clientId: 'typo' })).toBe(0x86);
  expect(await code({ username: 'pump', version: 4 })).toBe(4);
  expect(await code({ ...login, username: 'nobody' })).toBe(0x86);
  expect(running.logs[0]).toMatchObject({ client_id: 'typo', user: 'pump', cause: 'bad_login', address: '127.0.0.1' });
  expect(JSON.stringify(running.logs)).not.toContain(login.password);
  expect((await (await running.restart()).connect(login)).code).toBe(0);
});

test('beyond loopback nobody is anonymous unless the config says so, and a reload puts them out', async () => {
  const { connect, apply } = await startBroker({ listen: '0.0.0.0:0' });
  expect([(await connect()).code, (await connect({ version: 4 })).code]).toEqual([0x87, 5]);
  await apply({ listen: '0.0.0.0:0', allow_anonymous: true });
  const client = await connect();
  expect(client.code).toBe(0);
  await apply({ listen: '0.0.0.0:0' });
  expect((await client.next('disconnect')).reasonCode).toBe(0x87);
});

test('failed logins are limited for that user and address alone', async () => {
  const running = await startBroker({ max_login_failures: 3 });
  const [login, other] = [await withUser(running, 'a'), await withUser(running, 'b')];
  const guesses = await Promise.all([1, 2, 3, 4, 5].map((n) => running.connect({ username: 'a', password: `${n}` })));
  expect(guesses.map(({ code }) => code).sort()).toEqual([0x86, 0x86, 0x86, 0x9f, 0x9f]);
  expect((await running.connect(login)).code).toBe(0x9f);
  expect((await running.connect(other)).code).toBe(0);
});

test("one user cannot take another's client id, connected or not", async () => {
  const running = await startBroker();
  const [alice, bob] = [await withUser(running, 'alice'), await withUser(running, 'bob')];
  const owner = await running.connect(persistent('id', alice));
  for (const login of [bob, {}]) expect((await running.connect({ clientId: 'id', ...login })).code).toBe(0x85);
  await owner.sync();
  const second = await running.restart();
  expect((await second.connect({ clientId: 'id', version: 4, ...bob })).code).toBe(2);
  await second.connect(persistent('was-anonymous'));
  expect((await second.connect(persistent('was-anonymous', bob))).connack).toMatchObject({
    reasonCode: 0,
    sessionPresent: false,
  });
});

test('removal disconnects at once, with no will, and takes the sessions', async () => {
  const running = await startBroker();
  const routed = running.tap('#');
  const login = await withUser(running, 'pump');
  const client = await running.connect(persistent('pump', { ...login, will: { topic: 'w', payload: 'x' } }));
  await running.broker.users.remove('pump');
  expect((await client.next('disconnect')).reasonCode).toBe(0x87);
  await until(() => expect(running.broker.hasSession('pump')).toBe(false));
  expect((await running.connect(login)).code).toBe(0x86);
  expect(routed).toEqual([]);
});

test('a new password keeps the rules and the session', async () => {
  const running = await startBroker();
  const first = await running.connect(persistent('s', await withUser(running, 'u', { subscribe: ['a/#'] })));
  const changed = await withUser(running, 'u', { replace: true });
  await first.closed;
  expect(running.broker.users.list()).toMatchObject([{ publish: [], subscribe: ['a/#'] }]);
  const second = await running.connect(persistent('s', changed));
  expect(second.connack.sessionPresent).toBe(true);
  const { password } = await running.broker.users.change('u', { generate_password: true });
  await second.closed;
  expect([(await running.connect(changed)).code, (await running.connect({ ...changed, password })).code]).toEqual([
    0x86, 0,
  ]);
});

test('with allow_anonymous written, an unknown name is anonymous and a known one needs its password', async () => {
  const running = await startBroker({ allow_anonymous: true, anonymous: { publish: ['tele/%c/#', 'own/%u'] } });
  await withUser(running, 'pump');
  const tasmota = await running.connect({ clientId: 'plug', username: 'DVES_USER', password: 'DVES_PASS' });
  const codes = [];
  for (const topic of ['tele/plug/LWT', 'own/DVES_USER']) codes.push(await tasmota.publish(topic, 'x'));
  expect(codes).toEqual([0, 0x87]);
  expect(running.broker.gate.devices()).toMatchObject([{ client_id: 'plug', user: undefined }]);
  expect((await running.connect({ username: 'pump', password: 'wrong' })).code).toBe(0x86);
});

const salt = Buffer.from('twelve bytes');
const sha512 = (password) =>
  `$6$${salt.toString('base64')}$${createHash('sha512').update(password).update(salt).digest('base64')}`;
const pbkdf2 = (password) =>
  `$7$101$${salt.toString('base64')}$${pbkdf2Sync(password, salt, 101, 64, 'sha512').toString('base64')}`;

test('an imported password works, and its hash is made slow at the first login', async () => {
  const { broker, connect } = await startBroker();
  const file = `\uFEFF# devices\r\nold:${sha512('één')}\r\n\r\nnew:${pbkdf2('two')} \r\nplain:pa:s$1\r\n`;
  expect(await broker.users.import({ text: file })).toEqual({
    imported: ['old', 'new', 'plain'],
    skipped: [],
    notes: [expect.stringContaining('plain text')],
  });
  expect(broker.users.get('plain').hash).toMatch(/^\$7\$/);
  expect((await connect({ username: 'plain', password: 'pa:s$1' })).code).toBe(0);
  expect((await connect({ username: 'old', password: 'two' })).code).toBe(0x86);
  expect((await connect({ username: 'old', password: 'één' })).code).toBe(0);
  const client = await connect({ username: 'new', password: 'two' });
  await until(() => expect(broker.users.get('new').hash).toMatch(/^\$7\$25000\$/));
  await client.sync();
  expect(await broker.users.import({ text: file })).toEqual({
    imported: [],
    skipped: ['old', 'new', 'plain'],
    notes: [],
  });
});

test('a password file with a bad line imports nothing, and its error quotes no secret', async () => {
  const { broker } = await startBroker();
  const lines = [
    `good:${pbkdf2('x')}`,
    'bcrypt:$2y$05$hunter2',
    'hunter3',
    'cut:$7$101$abc',
    'new:$argon2id$v=19$x',
    `good:${pbkdf2('y')}`,
    'root:x:0:0:root:/root:/bin/bash',
  ];
  const { message } = await broker.users.import({ text: lines.join('\n') }).catch((error) => error);
  expect(message).toMatch(
    /2: .*did not make.*\n.*3: .*NAME:HASH.*\n.*4: .*damaged\n.*5: Argon2.*\n.*6: .*earlier.*\n.*7: .*Linux account/,
  );
  expect(message).not.toContain('hunter');
  expect(broker.users.list()).toEqual([]);
});
