import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { problems } from '../config/loading.ts';
import { startSmtp } from '../email/smtp.ts';
import { type GatewayProcess, type Loose, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { waitFor } from '../support/wait.ts';
import { startReceiver } from '../webhook/receiver.ts';

const firing = async (gateway: GatewayProcess): Promise<Loose[]> => (await gateway.adminJson('/alerts')).alerts;
const changesAt = ({ requests }: { requests: { body: string }[] }) =>
  requests.map(({ body }) => JSON.parse(body).payload);

test('an alert outlasts an outage, a reload and a power cut, and arrives once with its true time', async () => {
  let up = false;
  const hook = await startReceiver((_request, response) => !up && response.writeHead(503).end());
  const warm = { id: 'warm', topic: 'cold/+', field: '$.celsius', above: 8, to: { webhook: hook.url } };
  const gateway = await startGateway({ broker: {}, alerts: [warm] });
  const before = Date.now();
  await (await connectMqtt(gateway.mqttPort)).publishAsync('cold/1', '{"celsius":9}', { qos: 1 });
  await hook.waitForRequests(1);
  const after = Date.now();
  const change = { alert: 'warm', subject: 'cold/1', state: 'firing', value: 9 };
  await gateway.reload({ broker: {}, alerts: [{ ...warm, repeat: '1h' }] });
  await gateway.kill();
  hook.requests.length = 0;
  up = true;
  await gateway.restart();
  expect(await firing(gateway)).toMatchObject([change]);

  const client = await connectMqtt(gateway.mqttPort);
  await client.subscribeAsync('$alerts/#');
  await client.publishAsync('cold/1', '{"celsius":10}');
  await client.publishAsync('cold/1', '{"celsius":3}');
  await hook.waitForRequests(2);
  const [first, second] = changesAt(hook);
  expect(first).toEqual({ ...change, since: expect.any(Number), message: 'warm: cold/1 celsius is 9, above 8' });
  for (const time of [first.since, JSON.parse(hook.requests[0]?.body ?? '').ts])
    expect(time >= before - 1 && time <= after).toBe(true);
  expect(second).toMatchObject({ state: 'resolved', value: 3 });
  expect(await client.waitForMessages(2)).toMatchObject([{ topic: '$alerts/warm/cold/1', retain: true }, {}]);
  expect((await gateway.adminJson('/alerts/log')).log).toMatchObject([{ event: 'resolved' }, { event: 'firing' }]);

  await gateway.reload({ broker: {} });
  expect((await client.waitForMessages(3))[2]?.payload).toHaveLength(0);
});

test('an acknowledged reading has its alert stored, and alerts removed during a stop leave nothing behind', async () => {
  const door = { id: 'door', topic: 'door/+', equals: 'OPEN' };
  const gateway = await startGateway({ broker: {}, alerts: [{ ...door, for: '1h' }] });
  const device = await connectMqtt(gateway.mqttPort, { reconnectPeriod: 0 });
  for (const topic of ['door/1', 'door/2']) await device.publishAsync(topic, 'OPEN', { qos: 1 });
  await gateway.kill();
  await gateway.restart({ broker: {}, alerts: [door] });
  await waitFor(async () => (await firing(gateway)).length === 2);
  const site = await connectMqtt(gateway.mqttPort, { reconnectPeriod: 0 });
  await site.publishAsync('$alerts/of/a-site', 'forwarded', { qos: 1, retain: true });

  await gateway.restart({ broker: {} });
  const client = await connectMqtt(gateway.mqttPort, { reconnectPeriod: 0 });
  await client.subscribeAsync(['$alerts/#', 'end']);
  await client.publishAsync('end', 'end');
  await client.waitForMessages(2);
  expect(client.payloads()).toEqual(['forwarded', 'end']);
  await gateway.restart({ broker: {}, alerts: [door] });
  expect(await firing(gateway)).toEqual([]);
});

test('200 sensors that never return after a restart are a digest for people, and 200 changes for programs', async () => {
  const [smtp, phone, program] = await Promise.all([startSmtp(), startReceiver(), startReceiver()]);
  const to = [{ email: 'a@example.com' }, { webhook: phone.url, body: '{$.message}' }, { webhook: program.url }];
  const config = (silent_for: string) => ({
    broker: {},
    remotes: { mail: smtp.url },
    alerts: [{ id: 'quiet', topic: '#', silent_for, to: [...to, { topic: 'told/{+1}/{#}' }] }],
  });
  const gateway = await startGateway(config('1h'));
  const client = await connectMqtt(gateway.mqttPort);
  await Promise.all(Array.from({ length: 200 }, (_, n) => client.publishAsync(`s/${n}`, '1', { qos: 1 })));
  await gateway.restart(config('300ms'));
  await program.waitForRequests(200);
  await waitFor(() => smtp.mails.flatMap(({ body }) => body.match(/has been silent/g) ?? []).length >= 200);
  await phone.waitForRequests(1);
  expect(Math.max(smtp.mails.length, phone.requests.length)).toBeLessThan(10);
  // What the alert itself has published under told/ is no sensor.
  expect(await firing(gateway)).toHaveLength(200);
});

test('a will fires an alert, whose reminders end when someone acknowledges it; a test says what failed', async () => {
  const hook = await startReceiver(({ path }, response) => path === '/gone' && response.writeHead(410).end());
  const offline = { id: 'offline', topic: 'fleet/+/status', field: '$.online', equals: false, repeat: '100ms' };
  const other = { id: 'other', topic: 'x', above: 1, to: [{ webhook: `${hook.url}/gone` }, { topic: 'y' }] };
  const gateway = await startGateway({ broker: {}, alerts: [{ ...offline, to: { webhook: hook.url } }, other] });
  const will = { topic: 'fleet/a/status', payload: Buffer.from('{"online":false}'), retain: true };
  (await connectMqtt(gateway.mqttPort, { will })).stream.destroy();
  await hook.waitForRequests(3);
  expect(changesAt(hook).slice(0, 2)).toMatchObject([{ state: 'firing', value: false }, { reminder: true }]);

  const [{ subject, since } = {}] = await firing(gateway);
  expect((await gateway.admin('/alerts/offline/acknowledge', { json: { subject, since: 1 } })).status).toBe(409);
  await gateway.adminJson('/alerts/offline/snooze', { json: { subject, for: '1h' } });
  await gateway.adminJson('/alerts/offline/acknowledge', { json: { subject, since } });
  await gateway.kill();
  await gateway.restart();
  expect(await firing(gateway)).toMatchObject([{ acknowledged: true, snoozed_ms: expect.any(Number) }]);
  const { results } = await gateway.adminJson('/alerts/other/test', { method: 'POST' });
  expect(results).toEqual([{ to: expect.any(String), error: expect.stringContaining('410') }, { to: 'topic' }]);
});

test("the gateway's own troubles alert, even through an outbox that is full", async () => {
  let up = false;
  const uplink = await startReceiver((_request, response) => !up && response.writeHead(503).end());
  const refusing = await startReceiver((_request, response) => response.writeHead(400).end());
  const hook = await startReceiver();
  const config = {
    broker: {},
    config_watch: { debounce: '0ms' },
    remotes: { central: { url: uplink.url, outbox: { max_bytes: '64KiB' } } },
    flows: [
      { from: 'up', to: { remote: 'central' } },
      { from: 'bad', to: { webhook: refusing.url } },
    ],
    alerts: [
      { id: 'box', gateway: 'any', to: { webhook: hook.url } },
      { id: 'filling', gateway: 'outbox_filling', to: { remote: 'central' } },
    ],
  };
  const gateway = await startGateway(config);
  const client = await connectMqtt(gateway.mqttPort);
  for (let n = 0; n < 400; n++) client.publish('up', 'x'.repeat(100));
  await client.publishAsync('bad', '1');
  writeFileSync(gateway.configFile, 'alerts: 1\n');
  const subjects = (state: string) => changesAt(hook).flatMap((one) => (one.state === state ? one.subject : []));
  const troubles = ['link_down/central', 'outbox_filling', 'dead_letters', 'config_refused'];
  await waitFor(() => troubles.every((subject) => subjects('firing').includes(subject)));
  up = true;
  await waitFor(() => subjects('resolved').includes('link_down/central'));
  await waitFor(() => changesAt(uplink).some((one) => one.alert === 'filling' && one.state === 'firing'));
});

test.each([
  [{ above: undefined }, 'say when it fires'],
  [{ below: 1 }, 'write two alerts'],
  [{ clear_at: 9 }, 'must be 8 or less'],
  [{ topic: 'a/*' }, 'the wildcards are'],
  [{ id: 'a/b' }, 'no space, /, + or #'],
  [{ message: 'it is {celsius}' }, '{celsius} is no placeholder'],
  [{ for: 10 }, 'a duration with a unit'],
  [{ above: undefined, silent_for: '10' }, 'a duration with a unit'],
  [{ above: undefined, topic: undefined, gateway: 'link_dwon' }, 'link_down'],
])('%j is refused', async (changes, words) => {
  const found = await problems(JSON.stringify({ alerts: [{ id: 'a', topic: 'a/+', above: 8, ...changes }] }));
  expect(found).toEqual([expect.stringContaining(words)]);
});
