import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { waitFor } from '../support/wait.ts';
import { HOUR, importInto, readingsOf, valuesOf } from './support.ts';

const KEY = 'the-key-for-grafana';
const NOON = Math.floor(Date.now() / (24 * HOUR)) * 24 * HOUR - 12 * HOUR;

test('every reading of a message is kept exactly, descriptions are not, and a clean stop loses nothing', async () => {
  const gateway = await startGateway({ broker: {}, history: { topics: ['shed/#', 'homeassistant/#'] } });
  const device = await connectMqtt(gateway.mqttPort);
  const messages = [
    ['shed/air', '{"t":"21.5","hum":75.25,"Time":"2027-01-04T08:00:00"}'],
    ['shed/air', '{"t":nan,"hum":76}'],
    ['shed/door', 'open'],
    ['shed/door', 'open'],
    ['shed/door', 'true'],
    ['shed/meter', '9007199254740993'],
    ['elsewhere', '1'],
    ['homeassistant/sensor/shed/config', '{"name":"Shed","qos":1}'],
    ['shed/sensor/a/config', '{"name":"Shed","stat_t":"shed/air"}'],
  ];
  await Promise.all(messages.map(([topic, payload]) => device.publishAsync(topic, payload, { qos: 1 })));
  for (const _ of ['from memory', 'from the file']) {
    const { series, has_more } = await gateway.adminJson('/api/v1/series');
    expect([series.map(({ subject, field, count }) => `${subject} ${field} ${count}`), has_more]).toEqual([
      ['shed/air $.hum 2', 'shed/air $.t 1', 'shed/door $ 3', 'shed/meter $ 1'],
      false,
    ]);
    expect(await valuesOf(gateway, 'shed/air', '$.hum')).toEqual([75.25, 76]);
    expect(await valuesOf(gateway, 'shed/door')).toEqual(['open', 'open', true]);
    expect(await (await gateway.admin('/api/v1/readings?subject=shed/meter')).text()).toContain(',9007199254740993]');
    await gateway.restart();
  }
  expect((await gateway.adminJson('/api/v1/series?topic=+/air&limit=1')).has_more).toBe(true);
  await gateway.reload({ broker: {} });
  expect((await gateway.admin('/api/v1/series')).status).toBe(404);
  expect(readdirSync(gateway.stateDir).filter((name) => name.includes('history.mdb-journal'))).toEqual([]);
});

test('readings come in pages, buckets and CSV, to the admin key and to history.api_key', async () => {
  const gateway = await startGateway({ history: { api_key: KEY } });
  const readings = [
    [NOON, 1],
    [NOON + 1, 4.5],
    [NOON + 3 * HOUR, -2.5],
    [NOON + 4 * HOUR, '=1+1'],
  ];
  await importInto(gateway, '@a,b', readings.toReversed(), '$["t"]');
  await importInto(gateway, '@a,b', readings, '$.t');
  const query = { subject: '@a,b', field: '$.t' };
  expect(await readingsOf(gateway, query)).toEqual({ readings, has_more: false });
  expect(await readingsOf(gateway, { ...query, limit: 2, offset: 1 })).toEqual({
    readings: readings.slice(1, 3),
    has_more: true,
  });
  const span = { since: new Date(NOON + 1).toISOString(), until: NOON + 3 * HOUR };
  expect((await readingsOf(gateway, { ...query, ...span })).readings).toEqual(readings.slice(1, 3));
  expect((await readingsOf(gateway, { ...query, step: '1h' })).buckets).toEqual([
    { ts: NOON, min: 1, max: 4.5, mean: 2.75, count: 2 },
    { ts: NOON + 3 * HOUR, min: -2.5, max: -2.5, mean: -2.5, count: 1 },
    { ts: NOON + 4 * HOUR, min: null, max: null, mean: null, count: 1 },
  ]);
  expect(await readingsOf(gateway, { ...query, step: '1h', since: NOON + 4 * HOUR, states: 'true' })).toMatchObject({
    buckets: [{ states: { '=1+1': 1 }, last: '=1+1' }],
    before: readings[2],
  });

  const url = `${gateway.url}/api/v1/readings?${new URLSearchParams(query)}&format=csv`;
  const rows = (await (await fetch(url, { headers: { authorization: `Bearer ${KEY}` } })).text()).split('\n');
  const time = (hours: number) => new Date(NOON + hours * HOUR).toISOString();
  expect([rows[0], ...rows.slice(3)]).toEqual([
    'time,subject,field,value',
    `${time(3)},"'@a,b",$.t,-2.5`,
    `${time(4)},"'@a,b",$.t,'=1+1`,
    '',
  ]);
  expect(await (await fetch(`${url}&step=1h&token=${KEY}`)).text()).toContain(`${time(0)},"'@a,b",$.t,1,4.5,2.75,2\n`);
  for (const refused of [url, `${gateway.url}/api/v1/series`, `${url}&token=${gateway.adminKey}`]) {
    expect((await fetch(refused)).status).toBe(401);
  }
  expect((await gateway.admin('/history/delete', { json: { topic: '#' }, headers: { 'x-api-key': KEY } })).status).toBe(
    401,
  );

  for (const [bad, cause] of [
    ['field=$', 'subject is required'],
    ['subject=a&field=t', 'payload path'],
    ['subject=a&step=0', 'step'],
    ['subject=a&limit=100001', 'limit'],
    ['subject=a&since=yesterday', 'since'],
    ['subject=a&from=1', 'unknown parameter'],
  ]) {
    const reply = await gateway.admin(`/api/v1/readings?${bad}`);
    expect([reply.status, (await reply.json()).error]).toEqual([400, expect.stringContaining(cause)]);
  }
});

test('past the limit on series the known ones go on, and health says so until some are deleted', async () => {
  const gateway = await startGateway({ broker: {}, history: {} });
  const device = await connectMqtt(gateway.mqttPort);
  const wide = JSON.stringify(Object.fromEntries(Array.from({ length: 500 }, (_, n) => [`f${n}`, n])));
  await Promise.all(Array.from({ length: 101 }, (_, n) => device.publishAsync(`wide/${n}`, wide, { qos: 1 })));
  await device.publishAsync('wide/0', '{"f1":7}', { qos: 1 });
  expect(await valuesOf(gateway, 'wide/0', '$.f1')).toEqual([1, 7]);
  const causes = async () => (await gateway.adminJson('/status')).health.causes.map(({ code }) => code);
  expect([(await gateway.adminJson('/history')).series, await causes()]).toEqual([50_000, ['history_series_limit']]);
  expect(await gateway.adminJson('/history/delete', { json: { topic: 'wide/1' } })).toEqual({
    series: 500,
    readings: 500,
  });
  await device.publishAsync('new', '1', { qos: 1 });
  await waitFor(async () => (await causes()).length === 0);
  expect(await valuesOf(gateway, 'new')).toEqual([1]);
});
