import { expect, test } from 'vitest';
import { health, numbers, publish, streamsConfig } from '../operate/support.ts';
import { startGateway } from '../support/gateway.ts';
import { openStream } from '../support/sse.ts';
import { deadLetters, fromBroker, pipeline, scriptedBroker, toMqtt, waitUntilDrained } from '../support/uplink.ts';
import { waitFor } from '../support/wait.ts';

const onlyFor = (value) => ({
  resolver: {
    type: 'rules',
    rules: [{ binding_id: 'to-out', match: [{ field: 'subject', operator: 'prefix', value }] }],
  },
});

test('overlapping redrives deliver once, and one that fails again says so', async () => {
  const broker = await scriptedBroker();
  const config = (route) => pipeline([fromBroker(), toMqtt(broker.port)], route);
  const gateway = await startGateway(config(onlyFor('nothing')));
  await publish(gateway, 'sensors/x', ...numbers(1000));
  const ids = (await deadLetters(gateway)).map(({ id }) => id);
  const redrive = (some) => gateway.adminJson('/dlq/redrive', { json: { ids: some } });

  await gateway.reload(config({ ...onlyFor('sensors'), address: 'to/{absent}' }));
  expect(await redrive(ids.slice(0, 1))).toMatchObject({
    redriven: 0,
    errors: [{ error: expect.stringContaining('failed again, as INVALID_TOPIC') }],
  });
  expect((await gateway.adminJson('/dlq')).count).toBe(1000);

  await gateway.reload(config(onlyFor('sensors')));
  const results = await Promise.all([1, 2, 3].map(() => redrive(ids.slice(1))));
  expect(results.reduce((total, { redriven }) => total + redriven, 0)).toBe(999);
  await waitUntilDrained(gateway);
  expect(broker.payloads.map(String)).toEqual(numbers(999, 1));
});

test('a job redrives after a rename, never by a sibling route, and a purge takes only what was shown', async () => {
  const config = (name, streams) => {
    const { routes, ...rest } = streamsConfig(streams);
    const sibling = { id: 'all', receiver_id: 'in', bindings: ['to-a'] };
    return { ...rest, routes: name ? [{ ...routes[0], id: name }, sibling] : [sibling] };
  };
  const gateway = await startGateway(config('sort', ['a']));
  await publish(gateway, 'sensors/b/1', ...numbers(1500));
  await publish(gateway, 'sensors/never', ...numbers(32));

  await gateway.restart(config(undefined, ['a']));
  const lost = await gateway.cli(['dlq', 'redrive', '--route', 'sort']);
  expect([lost.code, lost.stdout]).toEqual([1, expect.stringMatching(/no route "sort".*Redrove 0; 1532 failed/s)]);

  await gateway.reload(config('renamed', ['a', 'b']));
  const stream = await openStream(`${gateway.url}/events/b`);
  const started = await gateway.admin('/dlq/redrive-job', { json: { route_id: 'sort', since: '1h' } });
  expect([started.status, await started.json()]).toMatchObject([202, { job: { state: 'running', total: 1532 } }]);
  const followed = await gateway.cli(['dlq', 'redrive', '--follow', '--json']);
  expect(JSON.parse(followed.stdout)).toMatchObject({ state: 'done', redriven: 1500, failed: 32 });
  expect((await stream.waitForMessages(1500)).map(({ payload }) => String(payload))).toEqual(numbers(1500));

  const { count, through, kinds } = await gateway.adminJson('/dlq/summary');
  expect([count, kinds]).toMatchObject([32, [{ route_id: 'sort', error_code: 'NO_BINDING_MATCH', count: 32 }]]);
  await gateway.reload(config('sort', ['a']));
  await publish(gateway, 'sensors/never', ...numbers(200));
  expect((await (await gateway.admin(`/dlq/export?through=${through}`)).text()).split('\n')).toHaveLength(33);
  expect(await gateway.adminJson('/dlq/purge', { json: { confirm_purge_all: true, through } })).toEqual({
    deleted: 32,
  });
  expect((await gateway.adminJson('/dlq')).count).toBe(200);
});

test('a redrive leaves the dead letters of an outage to their sender, whose cause stays current', async () => {
  let reasonCode = 0x88;
  const broker = await scriptedBroker({ connect: (_, peer) => peer.accept({ reasonCode }) });
  const route = { delivery_mode: 'direct_hold', policy: { send_retry_budget: '0s' } };
  const gateway = await startGateway(pipeline([fromBroker(), toMqtt(broker.port)], route));
  const cause = async () => (await gateway.adminJson('/status')).parts.find(({ id }) => id === 'out').cause;
  await publish(gateway, 'sensors/x', ...numbers(20));
  await waitFor(async () => /unavailable/i.test(await cause()));
  reasonCode = 0x86;
  await waitFor(async () => /password/i.test(await cause()));
  expect((await gateway.cli(['dlq', 'redrive', '--all'])).stdout).toContain('goes by itself once sender out is back');
  reasonCode = 0;
  await waitUntilDrained(gateway);
  expect([broker.payloads.map(String), (await health(gateway)).status]).toEqual([numbers(20), 'ok']);
});

test('a republished message follows its cause, under an id of its own', async () => {
  const receiver = (id, topic) => ({ id, transport: 'broker', topics: [{ topic }] });
  const gateway = await startGateway({
    broker: {},
    receivers: [receiver('raw', 'raw/#'), receiver('all', '#')],
    senders: [
      { id: 'back', transport: 'broker' },
      { id: 'live', transport: 'http', options: { mode: 'sse', path: '/events/live' } },
    ],
    bindings: [
      { id: 'copy', sender_id: 'back', address: 'copy/{subject}' },
      { id: 'show', sender_id: 'live' },
    ],
    routes: [
      { id: 'copy', receiver_id: 'raw', bindings: ['copy'] },
      { id: 'show', receiver_id: 'all', bindings: ['show'] },
    ],
  });
  const stream = await openStream(`${gateway.url}/events/live`);
  await publish(gateway, 'raw/a', '1', '2');
  const events = await stream.waitForMessages(4);
  expect(events.map(({ subject }) => subject)).toEqual(['raw/a', 'copy/raw/a', 'raw/a', 'copy/raw/a']);
  expect(new Set(events.map(({ id }) => id)).size).toBe(4);
});

test("the console's feed shows a republished reading once on each topic", async () => {
  const gateway = await startGateway({
    broker: {},
    flows: [
      { from: 'raw/#', to: [{ topic: 'copy/{#}' }, { stream: '/events/raw' }] },
      { from: 'same/#', to: { topic: '{subject}' } },
      { from: { post: '/in' }, to: { topic: '{subject}' } },
      { from: '#', to: { stream: '/events/all' } },
    ],
  });
  const feed = await openStream(`${gateway.url}/events?stream=$console`, { 'x-api-key': gateway.adminKey });
  await publish(gateway, 'raw/a', '1');
  await publish(gateway, 'same/a', '2', '2');
  expect((await fetch(`${gateway.url}/in`, { method: 'POST', body: '{"subject":"posted"}' })).status).toBe(200);
  await publish(gateway, 'end', '4');
  await waitFor(() => feed.messages().at(-1)?.subject === 'end');
  expect(feed.messages().map(({ subject }) => subject)).toEqual([
    'raw/a',
    'copy/a',
    'same/a',
    'same/a',
    'posted',
    'end',
  ]);
});

test('a cancelled job keeps what it has not sent, and a later one sends just that', async () => {
  const held = [];
  const broker = await scriptedBroker({ publish: (packet) => held.push(packet) });
  const config = (prefix) => pipeline([fromBroker(), toMqtt(broker.port)], onlyFor(prefix));
  const gateway = await startGateway(config('nothing'));
  await publish(gateway, 'sensors/x', ...numbers(1200));
  expect((await gateway.cli(['dlq', 'redrive', '--cancel'])).stderr).toContain('no redrive has run');
  // A route that holds each message keeps the job in its first batch until the broker answers.
  const holding = config('sensors');
  holding.routes[0].delivery_mode = 'direct_hold';
  await gateway.reload(holding);

  await gateway.adminJson('/dlq/redrive-job', { json: {} });
  await waitFor(() => held.length > 0);
  expect((await gateway.admin('/dlq/redrive-job', { json: {} })).status).toBe(409);
  expect((await gateway.adminJson('/dlq/redrive-job', { method: 'DELETE' })).job.state).toBe('running');
  broker.script = {};
  for (const packet of held) broker.peer.acknowledge(packet);
  expect(await gateway.cli(['dlq', 'redrive', '--cancel'])).toMatchObject({
    code: 0,
    stdout: 'Redrove 1000. It was cancelled, and the rest are kept.\n',
  });
  expect((await gateway.adminJson('/dlq')).count).toBe(200);

  expect(await gateway.cli(['dlq', 'redrive', '--all'])).toMatchObject({ code: 0, stdout: 'Redrove 200.\n' });
  await waitUntilDrained(gateway);
  expect(broker.payloads.map(String)).toEqual(numbers(1200));
});

test('--to-route chooses among the routes that took the place of one', async () => {
  const gateway = await startGateway(streamsConfig(['a']));
  await publish(gateway, 'sensors/lost', ...numbers(3));
  const routes = ['a', 'b'].map((id) => ({ id: `new-${id}`, receiver_id: 'in', bindings: [`to-${id}`] }));
  await gateway.reload(streamsConfig(['a', 'b'], { routes }));
  const [a, b] = [await openStream(`${gateway.url}/events/a`), await openStream(`${gateway.url}/events/b`)];
  const redrive = (...args) => gateway.cli(['dlq', 'redrive', ...args]);

  expect((await redrive('--all')).stdout).toContain('name one (--to-route), such as new-a or new-b');
  expect(await redrive('--all', '--to-route', 'typo')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no route typo'),
  });
  const [first] = await deadLetters(gateway);
  expect((await redrive(first.id, '--to-route', 'new-a')).stdout).toBe('Redrove 1.\n');
  expect((await redrive('--all', '--to-route', 'new-b')).stdout).toBe('Redrove 2.\n');
  await publish(gateway, 'sensors/end', '9');
  const payloads = async (stream, count) => (await stream.waitForMessages(count)).map(({ payload }) => payload);
  expect([await payloads(a, 2), await payloads(b, 3)]).toEqual([
    [0, 9],
    [1, 2, 9],
  ]);
  expect((await gateway.adminJson('/dlq')).count).toBe(0);
});

test('--to-route sends a letter that a removed sender refused to the sender of that route', async () => {
  const broker = await scriptedBroker({ publish: (packet, peer) => peer.acknowledge(packet, 0x99) });
  const gateway = await startGateway(pipeline([fromBroker(), toMqtt(broker.port)]));
  await publish(gateway, 'sensors/a/x', '7');
  await waitFor(async () => (await deadLetters(gateway))[0]?.sender_id === 'out');
  await gateway.reload(streamsConfig(['a']));
  const stream = await openStream(`${gateway.url}/events/a`);
  expect((await gateway.cli(['dlq', 'redrive', '--all'])).stdout).toContain('name a route for it (--to-route)');
  expect((await gateway.cli(['dlq', 'redrive', '--all', '--to-route', 'sort'])).stdout).toBe('Redrove 1.\n');
  expect(await stream.waitForMessages(1)).toMatchObject([{ subject: 'sensors/a/x', payload: 7 }]);
});
