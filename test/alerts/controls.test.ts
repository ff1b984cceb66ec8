import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { amend } from '../../src/config/amend.ts';
import { TICKET_MS } from '../../src/features/console/boards/shapes.ts';
import { type Loose, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { startReceiver } from '../webhook/receiver.ts';

const fan = {
  ...{ subject: 'stat/fan/POWER', field: '$', kind: 'switch', label: 'Fan' },
  command: { topic: 'cmnd/fan/POWER', on: 'ON', off: 'OFF' },
  states: { on: 'ON', off: 'OFF' },
};
const heater = {
  ...{ subject: 'heater', field: '$.target', kind: 'setpoint', label: 'Heater' },
  command: { topic: 'heater/set', payload: '{"target":{value}}' },
  range: { min: 5, max: 30, step: 0.1 },
};

test("a wall link sends its tiles' commands once its board allows that, each once and in time, and nothing else", async () => {
  const gateway = await startGateway({ broker: {}, http: { stream_listen: '127.0.0.1:0' } });
  const content = { name: 'Shed', tiles: [fan, heater, { subject: 'a', field: '$', kind: 'value' }] };
  const { id, key, tiles } = await gateway.adminJson('/boards', { json: content });
  const other = await gateway.adminJson('/boards', { json: { ...content, control: true } });
  const session = { clientId: 'away', clean: false, properties: { sessionExpiryInterval: 60 } };
  const away = await connectMqtt(gateway.mqttPort, session);
  await away.subscribeAsync('#', { qos: 1 });
  await away.endAsync();
  const device = await connectMqtt(gateway.mqttPort);
  await device.subscribeAsync('#', { qos: 1, rap: true });

  const board = `http://127.0.0.1:${gateway.port('streams')}/api/v1/boards/${id}`;
  const post = (path: string, query: Loose = {}) =>
    fetch(`${board}${path}?${new URLSearchParams({ token: key, ...query })}`, { method: 'POST' });
  const newTicket = async () => ((await (await post('/ticket')).json()) as Loose).ticket;
  const command = async (tile: Loose, query: Loose) =>
    (await post(`/tiles/${tile.id}/command`, { ticket: await newTicket(), ...query })).status;
  expect(await command(tiles[0], { value: 'on' })).toBe(403);
  const { version } = await gateway.adminJson(`/boards/${id}`, {
    method: 'PUT',
    json: { name: 'Shed', tiles, control: true },
  });
  expect(await (await fetch(`${board}?token=${key}`)).text()).not.toMatch(/cmnd|heater\/set/);

  const [late, ticket] = [await newTicket(), await newTicket()];
  const tooLate = sleep(TICKET_MS + 50);
  expect(await command(tiles[0], { value: 'on', ticket, version })).toBe(200);
  expect(await command(tiles[0], { value: 'on' })).toBe(200);
  const refused = [
    await command(tiles[0], { value: 'off', ticket }),
    await command(tiles[0], { value: 'off', version: version - 1 }),
    await command(tiles[0], { value: 'off', token: other.key }),
    await command(tiles[0], { value: 'TOGGLE' }),
    await command(tiles[0], { value: 'off', topic: 'x' }),
    await command(tiles[1], { value: '31' }),
    await command(tiles[1], { value: '21.55' }),
    await command(tiles[1], { value: '1,"mode":"boost"' }),
    await command(tiles[2], { value: 'on' }),
    await command(other.tiles[0], { value: 'on' }),
  ];
  expect(refused).toEqual([409, 409, 401, 400, 400, 400, 400, 400, 404, 404]);
  await tooLate;
  expect(await command(tiles[0], { value: 'off', ticket: late })).toBe(409);
  expect(await command(tiles[1], { value: '21.3' })).toBe(200);

  expect(await device.waitForMessages(2)).toMatchObject([
    { topic: 'cmnd/fan/POWER', retain: false },
    { retain: false },
  ]);
  expect(device.payloads()).toEqual(['ON', '{"target":21.3}']);
  const back = await connectMqtt(gateway.mqttPort, session);
  await device.publishAsync('marker', 'first', { qos: 1 });
  await back.waitForMessages(1);
  expect(back.payloads()).toEqual(['first']);
  const who = { board: 'Shed', by: 'wall link', address: '127.0.0.1' };
  expect((await gateway.adminJson('/commands')).commands).toMatchObject([
    { ...who, tile: 'Heater' },
    { ...who, payload: 'ON' },
  ]);

  const stale = await gateway.admin(`/boards/${id}?version=${version - 1}`, { method: 'PUT', json: content });
  const echoing = await gateway.admin('/boards', {
    json: { name: 'x', tiles: [{ ...fan, subject: fan.command.topic }] },
  });
  expect([stale.status, echoing.status]).toEqual([409, 400]);
});

test('a command that waits for an uplink does not outlive a power cut', async () => {
  let up = false;
  const uplink = await startReceiver((_request, response) => !up && response.writeHead(503).end());
  const gateway = await startGateway({
    broker: {},
    flows: [{ from: 'cmnd/#', to: { webhook: uplink.url, format: 'raw' } }],
  });
  const { id, tiles } = await gateway.adminJson('/boards', { json: { name: 'Shed', tiles: [fan] } });
  const { ticket } = await gateway.adminJson(`/api/v1/boards/${id}/ticket`, { method: 'POST' });
  await gateway.adminJson(`/api/v1/boards/${id}/tiles/${tiles[0].id}/command?ticket=${ticket}&value=on`, {
    method: 'POST',
  });
  await uplink.waitForRequests(1);
  await gateway.kill();
  up = true;
  const from = uplink.requests.length;
  await gateway.restart();
  await (await connectMqtt(gateway.mqttPort)).publishAsync('cmnd/marker', 'later');
  expect((await uplink.waitForRequests(from + 1))[from]?.body).toBe('later');
});

test.each([
  'broker: {} # one\nalerts:\n  # two\n  - id: a # gone\n    to: &to { topic: x }\n\n  # three\n  - { id: b }\nhistory: {}\n',
  'alerts:\r\n- { id: b } # one two three\r\n- id: a\r\n  to:\r\n    topic: x',
  'alerts: [{ id: a, to: { topic: x } }, { id: b }] # one two three\n',
])('an alert is added to and taken out of %j, which keeps its comments', (text) => {
  const alert = { id: 'c', topic: 'a/$'.concat('{HOME}') };
  const added = amend(text, { alert, to_as: 'a', remotes: { mail: { url: 'smtp://localhost' } } });
  const removed = amend(added, { without_alert: 'a' });
  const { alerts, remotes } = parse(removed);
  expect(remotes).toEqual({ mail: { url: 'smtp://localhost' } });
  expect(alerts).toHaveLength(2);
  expect(alerts).toContainEqual({ id: 'b' });
  expect(alerts).toContainEqual({ id: 'c', topic: 'a/$$'.concat('{HOME}'), to: { topic: 'x' } });
  expect(removed).toMatch(/one.*two.*three/s);
});
