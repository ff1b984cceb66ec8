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
