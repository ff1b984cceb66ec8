import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type GatewayProcess, type Loose, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { cleanUp } from '../support/scratch.ts';
import { openStream } from '../support/sse.ts';
import { TcpProxy } from '../support/tcp-proxy.ts';
import { fromBroker, pipeline, toMqtt } from '../support/uplink-configs.ts';
import { waitFor } from '../support/wait.ts';
import { numbers, publish, streamsConfig } from './support.ts';

const count = async (gateway: GatewayProcess) => (await gateway.adminJson('/dlq')).count;
const list = async (gateway: GatewayProcess, query = ''): Promise<Loose[]> =>
  (await gateway.adminJson(`/dlq/messages?${query}`)).messages;

test('lists, filters, pages, shows and deletes', async () => {
  const gateway = await startGateway(streamsConfig(['a']));
  await publish(gateway, 'sensors/lost', Buffer.of(0, 255), ...numbers(4));
  const all = await list(gateway);
  expect(all).toHaveLength(5);
  expect(all[0]).toMatchObject({
    route_id: 'sort',
    source_id: 'in',
    subject: 'sensors/lost',
    payload_bytes: 2,
    redrive_mode: 'manual',
  });
  expect(all[0]).not.toHaveProperty('payload');
  expect(await gateway.adminJson(`/dlq/messages/${all[0]?.id}`)).toMatchObject({ payload: 'AP8=' });
  expect(await gateway.adminJson('/dlq/messages?limit=2&offset=2')).toEqual({
    messages: all.slice(2, 4),
    limit: 2,
    offset: 2,
    has_more: true,
  });
  const sizes = ['route_id=sort', 'route_id=other', 'category=', 'since=1h', 'before=1h', 'since=2001-01-01T00:00:00Z'];
  expect(await Promise.all(sizes.map(async (query) => (await list(gateway, query)).length))).toEqual([
    5, 0, 5, 5, 0, 5,
  ]);

  const refused: [string, unknown?][] = [
    ['/dlq/messages?limit=-1'],
    ['/dlq/messages?since=yesterday'],
    ['/dlq/messages?since=2027-01-01T00:00'],
    ['/dlq/messages?route=sort'],
    ['/dlq/redrive', { ids: numbers(1001) }],
    ['/dlq/delete', { ids: numbers(1001) }],
    ['/dlq/delete-by-filter', { since: '30' }],
    ['/dlq/delete', { ids: [1] }],
    ['/dlq/delete-by-filter', {}],
    ['/dlq/delete-by-filter', { route_id: '' }],
    ['/dlq/delete-by-filter', { route_id: 'sort', catgory: 'outage' }],
    ['/dlq/purge', { confirm_purge_all: 'yes' }],
  ];
  for (const [path, json] of refused) expect((await gateway.admin(path, { json })).status, path).toBe(400);
  expect((await gateway.admin('/dlq/messages/1')).status).toBe(404);

  expect(await gateway.adminJson('/dlq/delete', { json: { ids: [all[0]?.id, all[0]?.id, '1'] } })).toEqual({
    deleted: 1,
  });
  expect(await gateway.adminJson('/dlq/delete-by-filter', { json: { route_id: 'other' } })).toEqual({ deleted: 0 });
  expect(await gateway.adminJson('/dlq/purge', { json: { confirm_purge_all: true } })).toEqual({ deleted: 4 });
  expect(await count(gateway)).toBe(0);
});

test('the command shows, exports, redrives what now has a route, and purges the rest', async () => {
  const gateway = await startGateway(streamsConfig(['a']));
  await publish(gateway, 'sensors/never', '\u001b[2Jgone', ...numbers(119));
  await publish(gateway, 'sensors/b/1', ...numbers(150));
  const [first] = await list(gateway);
  expect((await gateway.cli(['dlq', 'list', '--limit', '2'])).stdout).toMatch(
    /sensors\/never.*\n.*\nThere are more: --offset 2/,
  );
  expect((await gateway.cli(['dlq', 'show', first?.id])).stdout).toContain('\\u001b[2Jgone');

  const file = join(gateway.directory, 'letters.jsonl');
  await gateway.cli(['dlq', 'export', file]);
  const exported = readFileSync(file, 'utf8').trim().split('\n');
  expect([exported.length, statSync(file).mode & 0o777]).toEqual([270, 0o600]);
  expect(atob(JSON.parse(exported[269] ?? '').payload)).toBe('149');

  await gateway.reload(streamsConfig(['a', 'b']));
  const stream = await openStream(`${gateway.url}/events/b`);
  const redrive = await gateway.cli(['dlq', 'redrive', '--all', '--json']);
  expect([redrive.code, JSON.parse(redrive.stdout)]).toMatchObject([1, { redriven: 150, failed: 120 }]);
  expect((await stream.waitForMessages(150)).map(({ payload }) => String(payload))).toEqual(numbers(150));
  expect((await gateway.admin('/dlq/redrive', { json: { ids: [first?.id] } })).status).toBe(207);

  expect((await gateway.cli(['dlq', 'purge'])).code).toBe(2);
  expect((await gateway.cli(['dlq', 'purge', '--route', '', '--since', '1h'])).code).toBe(2);
  expect((await gateway.cli(['dlq', 'purge', '--route', 'sort'])).stdout).toBe('Deleted 120.\n');
});

test('a redrive of more than the gateway holds at once keeps its order', async () => {
  const gateway = await startGateway(streamsConfig(['a']));
  await publish(gateway, 'sensors/b/1', ...numbers(10).map((n) => n.padEnd(1 << 20)));
  const config = streamsConfig(['a', 'b']);
  config.senders[1].options.replay_buffer_size = '32MiB';
  await gateway.reload(config);
  const stream = await openStream(`${gateway.url}/events/b`);
  expect((await gateway.cli(['dlq', 'redrive', '--all'])).stdout).toBe('Redrove 10.\n');
  expect((await stream.waitForMessages(10)).map(({ payload }) => String(payload))).toEqual(numbers(10));
});

test('a redrive that is killed midway loses nothing', async () => {
  const central = await startGateway({ broker: {} });
  const subscriber = await connectMqtt(central.mqttPort);
  await subscriber.subscribeAsync('#', { qos: 1 });
  const proxy = await TcpProxy.start(central.mqttPort);
  cleanUp(() => proxy.close());
  const routing = (value: string) => {
    const rules = [{ binding_id: 'to-out', match: [{ field: 'subject', operator: 'prefix', value }] }];
    return pipeline([fromBroker(), toMqtt(proxy.port)], {
      delivery_mode: 'direct_hold',
      resolver: { type: 'rules', rules },
    });
  };
  const gateway = await startGateway(routing('nothing'));
  const connected = () => waitFor(async () => (await gateway.admin('/api/v1/monitor/ready?level=full')).ok);
  await publish(gateway, 'sensors/x', ...numbers(12));
  await gateway.reload(routing('sensors'));
  await connected();
  const ids = (await list(gateway)).map(({ id }) => id);
  await gateway.adminJson('/dlq/redrive', { json: { ids: ids.slice(0, 2) } });

  // The other ten leave the gateway, and no acknowledgement comes back.
  proxy.freeze('server');
  const cutOff = gateway.admin('/dlq/redrive', { json: { ids: ids.slice(2) } }).catch(() => 'cut off');
  await subscriber.waitForMessages(3);
  await gateway.kill();
  expect(await cutOff).toBe('cut off');
  proxy.cut();
  proxy.restore();

  await gateway.start();
  expect((await list(gateway)).map(({ id }) => id)).toEqual(ids.slice(2));
  await connected();
  expect((await gateway.cli(['dlq', 'redrive', '--all'])).stdout).toBe('Redrove 10.\n');
  await waitFor(() => new Set(subscriber.payloads()).size === 12);
  expect(await count(gateway)).toBe(0);
});
