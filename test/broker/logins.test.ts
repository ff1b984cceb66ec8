import { createHash, pbkdf2Sync } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { covers } from '../../src/broker/logins/login.ts';
import { matchesTopic } from '../../src/match/topic.ts';
import { persistent, startBroker, until } from './support.ts';

async function withUser(running, name, rules = {}) {
  const { password } = await running.broker.users.add({ name, ...rules });
  return { username: name, password };
}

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

test('a user is kept to its topics, wills included', async () => {
  const running = await startBroker();
  const routed = running.tap('#');
  const login = await withUser(running, 'pump', { publish: ['tele/pump/#'], subscribe: ['cmnd/+/power'] });
  const client = await running.connect(persistent('pump', login));
  expect(await client.subscribe(['#', 'cmnd/a/power', 'cmnd/+/#', '$share/g/cmnd/+/power', '$share/g/x'])).toEqual([
    0x87, 1, 0x87, 1, 0x87,
  ]);
  expect([await client.publish('tele/fan', 'x', { retain: true }), await client.publish('tele/pump/a', 'x')]).toEqual([
    0x87, 0,
  ]);
  await expect((await running.connect({ ...login, version: 4 })).publish('tele/fan', 'x')).rejects.toThrow('closed');
  expect((await running.connect({ ...login, will: { topic: 'tele/fan', payload: 'x' } })).code).toBe(0x87);
  expect(await (await running.connect()).publish('$SYS/x', 'x')).toBe(0x87);
  expect(routed.map(({ subject }) => subject)).toEqual(['tele/pump/a']);
  expect([...running.broker.retained()]).toEqual([]);
  const [{ subscriptions }] = (await running.restart()).broker.exchange.sessions.list();
  expect(subscriptions.sort()).toEqual(['$share/g/cmnd/+/power', 'cmnd/a/power']);
});

test('a granted filter covers exactly the filters that match nothing outside it', () => {
  const words = ['a', 'b', '$q', ''];
  const filter = fc
    .tuple(fc.array(fc.constantFrom(...words, '+'), { maxLength: 3 }), fc.boolean())
    .map(([levels, open]) => [...levels, ...(open ? ['#'] : [])].join('/'))
    .filter(Boolean);
  let topics = [];
  for (let depth = 0; depth < 4; depth++)
    topics = [...words, 'z'].flatMap((word) => [word, ...topics.map((topic) => `${word}/${topic}`)]);
  const property = fc.property(filter, filter, (granted, wanted) => {
    const leaks = topics.some((topic) => topic && matchesTopic(wanted, topic) && !matchesTopic(granted, topic));
    expect(covers(granted, wanted)).toBe(!leaks);
  });
  fc.assert(property, { seed: 4, numRuns: 2000 });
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

test('a new password keeps the rules and the backlog, and narrower rules discard the backlog', async () => {
  const running = await startBroker();
  const first = await running.connect(persistent('s', await withUser(running, 'u', { subscribe: ['a/#'] })));
  await first.subscribe('a/#');
  const changed = await withUser(running, 'u', { replace: true });
  await first.closed;
  expect(running.broker.users.list()).toMatchObject([{ publish: [], subscribe: ['a/#'] }]);
  expect((await running.connect(persistent('s', changed))).connack.sessionPresent).toBe(true);
  const narrowed = await withUser(running, 'u', { replace: true, subscribe: ['a/b'] });
  await (await running.connect()).publish('a/secret', 'x');
  const back = await running.connect(persistent('s', narrowed));
  await back.sync();
  expect([back.connack.sessionPresent, back.messages]).toEqual([false, []]);
});

const salt = Buffer.from('twelve bytes');
const sha512 = (password) =>
  `$6$${salt.toString('base64')}$${createHash('sha512').update(password).update(salt).digest('base64')}`;
const pbkdf2 = (password) =>
  `$7$101$${salt.toString('base64')}$${pbkdf2Sync(password, salt, 101, 64, 'sha512').toString('base64')}`;

test('an imported password works, and its hash is made slow at the first login', async () => {
  const { broker, connect } = await startBroker();
  const file = `\uFEFF# devices\r\nold:${sha512('één')}\r\n\r\nnew:${pbkdf2('two')} \r\n`;
  expect(await broker.users.import(file, {})).toEqual({ imported: ['old', 'new'], skipped: [] });
  expect((await connect({ username: 'old', password: 'two' })).code).toBe(0x86);
  expect((await connect({ username: 'old', password: 'één' })).code).toBe(0);
  const client = await connect({ username: 'new', password: 'two' });
  await until(() => expect(broker.users.get('new').hash).toMatch(/^\$7\$25000\$/));
  await client.sync();
  expect(await broker.users.import(file, {})).toEqual({ imported: [], skipped: ['old', 'new'] });
});

test('a password file with a bad line imports nothing, and its error quotes no secret', async () => {
  const { broker } = await startBroker();
  const lines = [
    `good:${pbkdf2('x')}`,
    'plain:hunter2',
    'hunter3',
    'cut:$7$101$abc',
    'new:$argon2id$v=19$x',
    `good:${pbkdf2('y')}`,
  ];
  const { message } = await broker.users.import(lines.join('\n'), {}).catch((error) => error);
  expect(message).toMatch(
    /line 2: .*-U.*\nline 3: .*NAME:HASH\nline 4: .*damaged\nline 5: Argon2.*\nline 6: .*earlier/,
  );
  expect(message).not.toContain('hunter');
  expect(broker.users.list()).toEqual([]);
});
