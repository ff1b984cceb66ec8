import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { makeCertificates } from '../../support/certificates.ts';
import { startInflux } from '../../support/influx.ts';
import { recipeTest } from '../../support/recipe.ts';
import { scratchDir } from '../../support/scratch.ts';
import { freePort } from '../../support/server-process.ts';
import { waitFor } from '../../support/wait.ts';
import { startCloud } from './cloud.ts';

/** A box with a TLS listener. With `trust` in its environment, a program takes its authority for a public one. */
async function startCentre(recipe) {
  const { ca, serverCert, serverKey } = makeCertificates(scratchDir());
  const address = `127.0.0.1:${await freePort()}`;
  const broker = { tls_listen: address, tls: { cert_file: serverCert, key_file: serverKey } };
  return { centre: await recipe.startBox({ broker }), address, trust: { NODE_EXTRA_CA_CERTS: ca } };
}

recipeTest('cloud-broker', 'readings go up and commands come down, by password and by certificate', async (recipe) => {
  const cloud = await startCloud({ north: 'ITS PASSWORD' });
  const seen = () => cloud.client.received.map(({ topic, payload, qos }) => `${topic} ${payload} ${qos}`);
  await cloud.client.subscribeAsync(['north/state', 'north/sensors/#'], { qos: 2 });
  recipe.replace({
    'broker.example.com:8883': cloud.address,
    'example-ats.iot.eu-west-1.amazonaws.com:8883': cloud.certificateAddress,
  });

  const first = await recipe.startBox({}, { env: cloud.trust });
  await recipe.configure('broker.example.com');
  await first.waitUntilSubscribed();
  const pump = await recipe.watch('cmnd/#');
  pump.publish('sensors/shed', '4.5');
  await cloud.client.publishAsync('north/cmnd/pump', 'on', { qos: 1 });
  expect(await pump.lines(1)).toEqual(['cmnd/pump on']);
  await cloud.client.waitForMessages(2);
  expect(await recipe.run('edgebridge status')).toMatch(/cloud .*\bup\b/);
  await first.stop();
  await cloud.client.waitForMessages(3);
  expect(seen()).toEqual(['north/state online 1', 'north/sensors/shed 4.5 1', 'north/state offline 1']);

  await recipe.startBox({}, { env: cloud.trust });
  const downloads = scratchDir();
  cpSync(cloud.certificates.clientCert, join(downloads, 'north.pem'));
  cpSync(cloud.certificates.clientKey, join(downloads, 'north.key'));
  await recipe.run('install -o', { cwd: downloads });
  await recipe.configure('amazonaws');
  await (await recipe.watch('cmnd/#')).publishAsync('sensors/barn', '7', { qos: 2, retain: true });
  await cloud.client.waitForMessages(4);
  expect(seen()[3]).toBe('north/sensors/barn 7 1');
});

recipeTest('metered-link', 'an alarm goes at once, and readings follow as summaries', async (recipe) => {
  const { address, trust } = await startCentre(recipe);
  await recipe.run('user add');
  const summaries = await recipe.watch('north/sensors/#');
  const alarms = await recipe.watch('north/alarms/#');

  const site = await recipe.startBox({}, { env: trust });
  recipe.replace({ 'central.example.com:8883': address, ': 5m': ': 1s', ': 15m': ': 2s' });
  await recipe.configure('flows:');
  expect(await recipe.run('explain')).toContain('north/sensors/shed');
  const sensor = await recipe.watch('cmnd/#');
  for (const payload of ['{"celsius":4}', '{"battery":80}', '{"celsius":6}']) sensor.publish('sensors/shed', payload);
  for (const payload of ['open', 'open', 'shut']) sensor.publish('alarms/door', payload);
  expect(await alarms.lines(2)).toEqual(['north/alarms/door open', 'north/alarms/door shut']);
  // A window may end between the two readings.
  const windows = () => summaries.payloads().map((text) => JSON.parse(text));
  await waitFor(() => windows().at(-1)?.last === 6, 'the summary');
  expect([windows()[0].min, windows().reduce((sum, { count }) => sum + count, 0)]).toEqual([4, 2]);
  expect((await site.cli(['status'])).stdout).not.toMatch(/no effect/);
  await recipe.expectNothingRefused();
});

recipeTest('influxdb-grafana', "readings reach InfluxDB, and the panel's query finds them", async (recipe) => {
  const port = await freePort();
  const [query] = await Promise.all([startInflux(port), recipe.startBox()]);
  recipe.replace({ 'influx.lan:8086': `127.0.0.1:${port}`, $timeFilter: 'time > now() - 1h', $__interval: '1m' });
  await recipe.run('CREATE DATABASE');
  await recipe.configure('flows:');
  await (await recipe.watch('cmnd/#')).publishAsync('sensors/hall', '{"celsius":21.5}', { qos: 1 });
  expect(await waitFor(() => query(recipe.block('$timeFilter')), 'the point')).toMatchObject([
    { tags: { room: 'hall' }, values: [[expect.any(Number), 21.5]] },
  ]);
  expect(await recipe.run('ORDER BY')).toContain('21.5,"hall"');
});

recipeTest('fleet', 'a box joins, is listed, and takes a changed template', async (recipe) => {
  const { centre, address, trust } = await startCentre(recipe);
  const readings = await recipe.watch('sites/#');
  await recipe.run('user add operator');
  const laptop = { cwd: scratchDir(), env: { ...trust, EDGEBRIDGE_MQTT_PASSWORD: recipe.password } };
  const publicKey = (await recipe.run('fleet keygen', laptop)).trim();
  await recipe.run('user add shed');

  const site = await recipe.startBox({}, { env: trust });
  const sensor = await recipe.watch('cmnd/#');
  recipe.replace({
    'central.example.com': address,
    'THE PUBLIC KEY': publicKey,
    FLEET_PASSWORD: 'FLEET_PASSWORD',
    '0.0.0.0:8081': '127.0.0.1:0, listen: 127.0.0.1:0',
    '0.0.0.0:1883': '127.0.0.1:0',
  });
  const template = recipe.block('# site.yaml');
  writeFileSync(join(site.directory, 'site.yaml'), template);
  await recipe.run('variables.env');
  await (await recipe.watch('fleet/shed/status', centre)).waitForMessages(1);
  expect(await recipe.run('fleet list', laptop)).toMatch(/^shed +ok /m);
  sensor.publish('sensors/door', 'open');
  await readings.waitForMessages(1);

  writeFileSync(join(laptop.cwd, 'site.yaml'), template.replace('/{subject}', '/new/{subject}'));
  expect(await recipe.run('fleet push', laptop)).toContain('confirmed');
  sensor.publish('sensors/door', 'shut');
  expect(await readings.lines(2)).toEqual(['sites/shed/sensors/door open', 'sites/shed/new/sensors/door shut']);
});
