// biome-ignore-all lint/suspicious/noTemplateCurlyInString: configs have placeholders
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { openStream } from '../support/sse.ts';
import { proxyTo, subscribe } from '../support/uplink.ts';

const up = {
  from: 'sensors/#',
  to: [{ stream: '/events/all' }, { remote: 'central', topic: 'sites/${SITE}/{subject}' }],
};
const down = { from: { remote: 'central', topic: 'sites/${SITE}/cmnd/#' }, to: { topic: 'cmnd/{#}' } };
const posted = { from: { post: '/in', format: 'raw' }, to: { topic: 'posted/{$.id}' } };

test('a site sends readings up and takes commands, and its backlog outlasts changes to its flows', async () => {
  const centre = await startGateway({ broker: {} });
  const link = await proxyTo(centre.mqttPort);
  const site = (...flows) => ({ broker: {}, remotes: { central: `mqtt://127.0.0.1:${link.port}` }, flows });
  const edge = await startGateway(site(up, down, posted), { env: { SITE: 'north' } });
  await edge.waitUntilSubscribed();
  const stream = await openStream(`${edge.url}/events/all`);
  const operator = await connectMqtt(centre.mqttPort);
  await operator.subscribeAsync('sites/+/sensors/#', { qos: 1, rap: true });
  const plug = await subscribe(edge.mqttPort, 'cmnd/#');
  await plug.subscribeAsync('posted/#');

  await plug.publishAsync('sensors/a', '1', { qos: 1, retain: true });
  await plug.publishAsync('sensors/b', '2', { qos: 0 });
  expect(await operator.waitForMessages(2)).toMatchObject([
    { topic: 'sites/north/sensors/a', qos: 1, retain: true },
    { topic: 'sites/north/sensors/b', qos: 0, retain: false },
  ]);
  expect(await stream.waitForMessages(2)).toMatchObject([{ subject: 'sensors/a' }, { subject: 'sensors/b' }]);
  await operator.publishAsync('sites/north/cmnd/plug/POWER', 'ON', { qos: 1 });
  await plug.waitForMessages(1);
  await fetch(`${edge.url}/in`, { method: 'POST', body: '{"id":7}' });
  expect(await plug.waitForMessages(2)).toMatchObject([{ topic: 'cmnd/plug/POWER' }, { topic: 'posted/7' }]);

  link.cut();
  await plug.publishAsync('sensors/a', '3', { qos: 1 });
  await edge.reload(site(down, { ...up, to: { ...up.to[1], timeout: '20s' } }));
  await plug.publishAsync('sensors/a', '4', { qos: 1 });
  await edge.reload(site(posted));
  link.restore();
  await expect.poll(() => [...new Set(operator.payloads())].sort(), { timeout: 30_000 }).toEqual(['1', '2', '3', '4']);
});

test('init writes a starter and replaces nothing, and explain sees variables', async () => {
  const cwd = scratchDir();
  expect(await runCli(['init', '--lan'], { cwd })).toMatchObject({ code: 0 });
  const starter = readFileSync(join(cwd, 'bridge.yaml'), 'utf8');
  expect(starter).toMatch(/api_key: "[0-9a-f]{32}"/);
  expect(await runCli(['init'], { cwd })).toMatchObject({ code: 2, stderr: expect.stringContaining('exists already') });
  expect(readFileSync(join(cwd, 'bridge.yaml'), 'utf8')).toBe(starter);

  const explain = ['explain', '--config', 'examples/mqtt-uplink.yaml', '--topic', 'sensors/a'];
  expect((await runCli(explain, { env: { SITE: 'north' } })).stdout).toContain('sites/north/sensors/a');
});
