import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect } from 'vitest';
import { connectMqtt } from '../../support/mqtt.ts';
import { recipeTest } from '../../support/recipe.ts';
import { cleanUp } from '../../support/scratch.ts';
import { startCloud } from './cloud.ts';

recipeTest('tasmota', 'a plug reports, is switched, and gets a simple topic', async (recipe) => {
  await recipe.startBox();
  await recipe.run('user add');
  await recipe.configure('flows:');
  const commands = recipe.block('Backlog').trim().replace('Backlog ', '').split('; ');
  const { MqttPort, MqttUser, MqttPassword, Topic } = Object.fromEntries(commands.map((line) => line.split(' ')));
  const power = await recipe.watch('power/#');

  const will = { topic: `tele/${Topic}/LWT`, payload: 'Offline', qos: 1, retain: true };
  const login = { username: MqttUser, password: MqttPassword, clientId: 'DVES_3D5E26', protocolVersion: 4, will };
  const plug = await connectMqtt(Number(MqttPort), login);
  plug.publish(will.topic, 'Online', { retain: true });
  // Tasmota sends itself this at every connection.
  plug.publish(`cmnd/${Topic}/POWER`, '');
  await plug.subscribeAsync([`cmnd/${Topic}/#`, 'cmnd/tasmotas/#', 'cmnd/DVES_3D5E26_fb/#']);
  plug.publish('tasmota/discovery/A4CF123D5E26/config', '{"t":"kettle"}', { retain: true });
  plug.publish(`stat/${Topic}/POWER`, 'OFF');
  plug.publish(`tele/${Topic}/SENSOR`, '{"Time":"2027-01-04T10:13:52","DS18B20":{"Temperature":20.6}}');
  plug.publish(`tele/${Topic}/SENSOR`, '{"Time":"2027-01-04T10:14:52","ENERGY":{"Total":2.500,"Power":1800}}');
  expect(await power.lines(1)).toEqual(['power/kettle {"watts":1800,"kwh":2.5}']);

  await recipe.run('mosquitto_pub');
  await expect.poll(() => plug.payloads().at(-1), { timeout: 30_000 }).toBe('ON');
  await recipe.expectNothingRefused();
});

recipeTest('shelly', 'a switch takes its settings, reports, and is switched', async (recipe) => {
  await recipe.startBox();
  await recipe.run('user add');
  await recipe.configure('flows:');
  const calls = [];
  const device = createServer(async (request, response) => response.end(`${calls.push(await json(request))}`));
  cleanUp(() => device.close());
  await once(device.listen(0, '127.0.0.1'), 'listening');
  recipe.replace({ '192.168.1.31': `127.0.0.1:${device.address().port}` });
  await recipe.run('MQTT.SetConfig');
  expect(calls.map(({ method }) => method)).toEqual(['MQTT.SetConfig', 'Shelly.Reboot']);

  const { server, user, pass, topic_prefix: prefix } = calls[0].params.config;
  const power = await recipe.watch('power/#');
  const will = { topic: `${prefix}/online`, payload: 'false', retain: true };
  const shelly = await connectMqtt(Number(server.split(':')[1]), {
    username: user,
    password: pass,
    protocolVersion: 4,
    will,
  });
  await shelly.subscribeAsync([`${prefix}/rpc`, `${prefix}/command/switch:0`, 'shellies/command'], { qos: 1 });
  for (const status of [
    '{"id":0,"output":true,"apower":950.5,"aenergy":{"total":8037.000}}',
    '{"id":0,"output":false}',
  ])
    await shelly.publishAsync(`${prefix}/status/switch:0`, status, { qos: 1 });
  expect(await power.lines(2)).toEqual([
    'power/heater {"on":true,"watts":950.5,"kwh":8.037}',
    'power/heater {"on":false}',
  ]);

  await recipe.run('mosquitto_pub');
  expect(await shelly.waitForMessages(1)).toMatchObject([{ payload: Buffer.from('on') }]);
  await recipe.expectNothingRefused();
});

recipeTest('lorawan', 'uplinks from both network servers become readings', async (recipe) => {
  const ttn = await startCloud({ 'my-app@ttn': 'NNSXS.YOUR-API-KEY' });
  const gateway = await recipe.startBox({}, { env: ttn.trust });
  const readings = await recipe.watch('lora/#');
  recipe.replace({ 'eu1.cloud.thethings.network:8883': ttn.address });
  await recipe.configure('thethings');
  await gateway.waitUntilSubscribed();
  const decoded = { f_port: 2, frm_payload: 'CHo3', decoded_payload: { celsius: 21.7, humidity: 55 } };
  for (const uplink_message of [{ f_cnt: 7 }, decoded])
    ttn.client.publish('v3/my-app@ttn/devices/barn/up', JSON.stringify({ uplink_message }));
  expect(await readings.lines(1)).toEqual(['lora/barn {"celsius":21.7,"humidity":55}']);

  await recipe.run('user add');
  await recipe.configure('fPort');
  const settings = recipe.block('[integration.mqtt]');
  const setting = (name) => new RegExp(`^${name} = "(.*)"`, 'm').exec(settings)[1];
  const login = { username: setting('username'), password: setting('password') };
  const chirpstack = await connectMqtt(Number(new URL(setting('server')).port), login);
  await chirpstack.subscribeAsync('$share/chirpstack/application/+/device/+/command/+');
  const topic = 'application/17c82e96-be03-4f38-aef3-f83d48582d97/device/0101010101010101/event/up';
  for (const uplink of [
    { fPort: 0, data: '' },
    { fPort: 2, data: '/gw3' },
  ])
    await chirpstack.publishAsync(topic, JSON.stringify(uplink), { qos: 1 });
  expect((await readings.lines(2))[1]).toBe('lora/0101010101010101 {"celsius":-5,"humidity":55}');
  await recipe.expectNothingRefused();
});
