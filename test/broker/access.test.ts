import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAclFile } from '../../src/broker/logins/acl-file.ts';
import { covers, overlaps, splitFilters } from '../../src/broker/logins/filters.ts';
import { Login } from '../../src/broker/logins/login.ts';
import { matchesTopic } from '../../src/match/topic.ts';
import { persistent, startBroker, until, withUser } from './support.ts';

const topicsOf = (client) => client.messages.map(({ topic }) => topic);

test('a subscription brings only the granted topics, live, retained or kept while away', async () => {
  const running = await startBroker();
  const login = await withUser(running, 'pump', { subscribe: ['cmnd/%u/#', 'to/%c'], deny: ['cmnd/+/secret'] });
  const publisher = await running.connect();
  const publishAll = async (options) => {
    for (const topic of ['cmnd/pump/on', 'cmnd/fan/on', 'cmnd/pump/secret', 'to/p1', 'to/p2'])
      await publisher.publish(topic, 'x', options);
  };
  await publishAll({ retain: true });
  const client = await running.connect(persistent('p1', login));
  expect(await client.subscribe(['#', 'to/p2'])).toEqual([1, 1]);
  await publishAll();
  await client.sync();
  expect(topicsOf(client)).toEqual(['cmnd/pump/on', 'to/p1', 'cmnd/pump/on', 'to/p1']);
  expect(running.logs).toMatchObject([{ cause: 'subscription_limited', detail: expect.stringContaining('only') }]);
  await client.disconnect();
  const next = await running.restart();
  for (const topic of ['to/p2', 'to/p1']) await (await next.connect()).publish(topic, 'x');
  expect(next.broker.exchange.sessions.list()).toMatchObject([{ backlog: 1 }]);
});

test.each([3, 4, 5])('at level %i a denied publish or will is dropped, and the device stays', async (version) => {
  const running = await startBroker();
  const routed = running.tap('#');
  const login = await withUser(running, 'pump', { publish: ['tele/%u/#'] });
  const client = await running.connect({ ...login, version, will: { topic: 'tele/fan/LWT', payload: 'x' } });
  expect(client.code).toBe(0);
  await client.publish('tele/fan', 'x', { qos: 0 });
  for (const qos of [1, 2])
    expect(await client.publish('tele/fan', 'x', { qos, retain: true })).toBe(version === 5 ? 0x87 : 0);
  await client.publish('tele/pump/a', 'x');
  client.socket.destroy();
  await until(() => expect(running.broker.gate.connections).toBe(0));
  expect([routed.map(({ subject }) => subject), running.retained()]).toEqual([['tele/pump/a'], {}]);
  expect(running.broker.gate.refusals.list()).toMatchObject([
    { cause: 'not_authorized', count: 3 },
    { cause: 'will_ignored' },
  ]);
});

test('a shared message goes to a member that may read it', async () => {
  const running = await startBroker();
  const limited = await running.connect(await withUser(running, 'u', { subscribe: ['jobs/a'] }));
  const open = await running.connect();
  for (const client of [limited, open]) await client.subscribe('$share/g/jobs/+');
  for (let n = 0; n < 4; n++) await open.publish('jobs/b', 'x');
  await Promise.all([open.received(4), limited.sync()]);
  expect(limited.messages).toEqual([]);
});

test('new rules hold at once, for what is already waiting too, and disconnect nobody', async () => {
  const running = await startBroker();
  const login = await withUser(running, 'u');
  const [live, away] = [
    await running.connect(login),
    await running.connect(persistent('s', { ...login, acknowledges: false })),
  ];
  for (const client of [live, away]) await client.subscribe('a/#');
  const publisher = await running.connect();
  await publisher.publish('a/secret', 'in flight');
  await away.disconnect();
  for (const topic of ['a/secret', 'a/open']) await publisher.publish(topic, 'stored');
  await running.broker.users.change('u', { deny: ['a/secret'] });
  for (const topic of ['a/secret', 'a/open']) await publisher.publish(topic, 'after');
  const back = await running.connect(persistent('s', login));
  await Promise.all([live.sync(), back.sync()]);
  expect(topicsOf(live).slice(3)).toEqual(['a/open']);
  expect(topicsOf(back)).toEqual(['a/open', 'a/open']);

  await publisher.subscribe('b');
  await running.apply({ anonymous: { publish: ['b'] } });
  expect([await publisher.publish('b', 'x'), await publisher.publish('c', 'x')]).toEqual([0, 0x87]);
  expect(publisher.messages).toEqual([]);
});

const loginWith = (rules, user, clientId) =>
  new Login({ revision: 0, rulesOf: () => ({ publish: [], subscribe: [], deny: [], ...rules }) }, user, clientId);

test.each([
  ['%c/#', '+', 'a/b', false],
  ['%c/#', '#', 'a/b', false],
  ['%c/#', '$queue', '$queue/jobs', false],
  ['a/%c/%u', '%u', 'a/%u/me', true],
  ['a/%%u', 'id', 'a/%u', true],
  ['#', 'id', '$SYS/broker/connection/site.up/state', true],
  ['#', 'id', '$SYS/broker/uptime', false],
  ['#', 'id', '$queue/jobs', false],
  ['+/#', 'id', '$SYS/broker/connection/site.up/state', false],
])('with the grant %s, client %s publishing to %s: %s', (grant, clientId, topic, allowed) => {
  expect(loginWith({ publish: [grant] }, 'me', clientId).mayPublish(topic)).toBe(allowed);
});

test('a login that is denied # is denied $SYS/ too', () => {
  const login = loginWith({ publish: ['#'], subscribe: ['#'], deny: ['#'] }, 'me', 'id');
  expect(login.maySubscribe('$SYS/broker/uptime')).toBe(false);
  expect(login.mayPublish('$SYS/broker/connection/site/state')).toBe(false);
});

test.each([
  ['a/b, c/#', ['a/b', 'c/#']],
  ['a/#,c/+ ,', ['a/#', 'c/+']],
  ['geo/51.5,0.1/#', ['geo/51.5,0.1/#']],
  ['living room/#', ['living room/#']],
])('"%s" is the filters %j', (text, filters) => {
  expect(splitFilters(text)).toEqual(filters);
});

const words = ['a', 'b', '$q'];
const filterOf = (levels) =>
  fc
    .tuple(fc.array(fc.constantFrom(...levels, '+'), { maxLength: 3 }), fc.boolean())
    .map(([chosen, open]) => [...chosen, ...(open ? ['#'] : [])].join('/'))
    .filter(Boolean);
function topicsTo(depth) {
  const deeper = depth === 1 ? [] : topicsTo(depth - 1);
  return [...words, 'z'].flatMap((word) => [word, ...deeper.map((topic) => `${word}/${topic}`)]);
}

test('one filter covers or overlaps another exactly when its topics do', () => {
  const topics = topicsTo(4);
  const property = fc.property(filterOf(words), filterOf(words), (granted, wanted) => {
    const shared = topics.filter((topic) => matchesTopic(wanted, topic)).map((topic) => matchesTopic(granted, topic));
    expect([covers(granted, wanted), overlaps(granted, wanted)]).toEqual([
      !shared.includes(false),
      shared.includes(true),
    ]);
  });
  fc.assert(property, { seed: 4, numRuns: 2000 });
});

test('an ACL file gives nothing that Mosquitto would refuse, and takes nothing away without a note', () => {
  const line = fc.record({
    keyword: fc.constantFrom('topic', 'pattern'),
    access: fc.constantFrom('read', 'write', 'readwrite', 'deny'),
    filter: filterOf([...words, '%u', '%c']),
  });
  const topics = [...topicsTo(3), '$SYS/x'];
  const property = fc.property(fc.array(line, { maxLength: 6 }), (lines) => {
    const text = lines.map(({ keyword, access, filter }) => `${keyword} ${access} ${filter}`).join('\r\n');
    const acl = parseAclFile(`\uFEFF# site\r\nuser a\r\n${text}`);
    const login = loginWith(acl.users.get('a'), 'a', 'b');
    /** Mosquitto tries the user's own lines and then the patterns, in each the denials first. */
    const mosquittoAllows = (right, topic) => {
      for (const kind of ['topic', 'pattern']) {
        const filled = (filter) => (kind === 'topic' ? filter : filter.replaceAll('%u', 'a').replaceAll('%c', 'b'));
        const matching = lines.filter(({ keyword, filter }) => keyword === kind && matchesTopic(filled(filter), topic));
        if (matching.some(({ access }) => access === 'deny')) return false;
        if (matching.some(({ access }) => access.includes(right))) return true;
      }
      return false;
    };
    const narrowed = acl.notes.some((note) => note.includes('outranks'));
    const wrong = topics.filter((topic) =>
      [
        ['read', login.maySubscribe(topic)],
        ['write', login.mayPublish(topic)],
      ].some(([right, ours]) => ours !== mosquittoAllows(right, topic) && (ours || !narrowed)),
    );
    expect(wrong).toEqual([]);
  });
  fc.assert(property, { seed: 4, numRuns: 500 });
});

test('an ACL file gives imported users their topics, and names what it leaves out', async () => {
  const { users } = (await startBroker()).broker;
  const acl = 'topic read public/#\nuser ha\ntopic #\nuser cert\ntopic write a b\npattern write tele/%u/#\n';
  expect(parseAclFile(acl).anonymous).toEqual({ publish: ['tele/%u/#'], subscribe: ['public/#'], deny: [] });
  expect((await users.import({ text: 'ha:one\nplug:two', acl })).notes[0]).toContain('user cert');
  await users.import({ acl, passwordless: true });
  expect(users.list()).toMatchObject([
    { name: 'cert', publish: ['a b', 'tele/%u/#'], subscribe: [] },
    { name: 'ha', publish: ['+/#', 'tele/%u/#'], subscribe: ['+/#'] },
    { name: 'plug', publish: ['tele/%u/#'], subscribe: [] },
  ]);
  await expect(users.import({ acl: 'user ha\ntopic raed x\ntopic a#\nusers x' })).rejects.toThrow(
    /line 2: expected read.*\n.*line 3: # must.*\n.*line 4: expected/,
  );
});
