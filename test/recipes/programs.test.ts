import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parse, stringify } from 'yaml';
import { startMosquitto } from '../support/mosquitto.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { recipeTest } from '../support/recipe.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';
import { freePort } from '../support/server-process.ts';
import { waitFor } from '../support/wait.ts';
import { installed, launch } from './programs.ts';

recipeTest('node-red', 'its flow and the flow in bridge.yaml give the same messages', async (recipe) => {
  const gateway = await recipe.startBox();
  await recipe.run('user add');
  const [home, port] = [scratchDir(), await freePort()];
  const settings = ['--no-telemetry', '--userDir', home, '--port', `${port}`, '-D', 'uiHost=127.0.0.1'];
  const nodeRed = launch([process.execPath, installed('node_modules/node-red/red.js'), ...settings]);
  await nodeRed.prints('Started flows');
  const deploy = (nodes) => {
    const body = JSON.stringify([{ id: 'tab', type: 'tab' }, ...nodes.map((node) => ({ ...node, z: 'tab' }))]);
    return fetch(`http://127.0.0.1:${port}/flows`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body,
    });
  };
  const connected = async () => JSON.stringify(await gateway.adminJson('/broker/devices')).includes('nodered');
  const sensor = await recipe.watch('sensors/#');
  // Retained, so that it does not matter when Node-RED subscribes.
  await sensor.publishAsync('raw/hall', '{"f":68}', { qos: 1, retain: true });
  expect((await deploy(JSON.parse(recipe.block('mqtt-broker')))).status).toBe(204);
  expect(await sensor.lines(1)).toEqual(['sensors/hall {"celsius":20}']);

  expect(await connected()).toBe(true);
  await deploy([]);
  await waitFor(async () => !(await connected()));
  await recipe.configure('flows:');
  await sensor.publishAsync('raw/hall', '{"f":68}', { qos: 1 });
  expect((await sensor.lines(2))[1]).toBe('sensors/hall {"celsius":20}');
  await recipe.expectNothingRefused();
});

recipeTest(
  'home-assistant',
  'it connects, shows a sensor and publishes; or the gateway reads its broker',
  async (recipe) => {
    const gateway = await recipe.startBox();
    await recipe.run('user add');
    const client = await recipe.watch('homeassistant/status');
    const form = JSON.stringify(parse(recipe.block('Broker:').replace(/^\w+/gm, (label) => label.toLowerCase())));
    const assistant = launch([
      installed('home-assistant/bin/python'),
      'test/recipes/home_assistant.py',
      scratchDir(),
      form,
    ]);
    await recipe.run('mosquitto_pub');
    await client.publishAsync('sensors/shed', '{"celsius":4.5}', { qos: 1, retain: true });
    await assistant.prints('sensor.shed_temperature 4.5 °C');
    expect(await client.lines(1)).toEqual(['homeassistant/status online']);
    const pump = await recipe.watch('cmnd/#');
    assistant.type(JSON.stringify({ topic: 'cmnd/pump', payload: 'ON', qos: 1 }));
    expect(await pump.lines(1)).toEqual(['cmnd/pump ON']);

    const addOn = await startMosquitto({ users: { edgebridge: 'add-on' } });
    cleanUp(addOn.stop);
    recipe.replace({ '192.168.1.10:1883': `127.0.0.1:${addOn.port}`, 'ITS PASSWORD': 'add-on' });
    const copies = await recipe.watch('zigbee2mqtt/#');
    await recipe.configure('remotes:');
    await gateway.waitUntilSubscribed();
    const zigbee = await connectMqtt(addOn.port, { username: 'edgebridge', password: 'add-on' });
    for (const name of ['bridge/state', 'door']) await zigbee.publishAsync(`zigbee2mqtt/${name}`, '{}', { qos: 1 });
    expect(await copies.lines(1)).toEqual(['zigbee2mqtt/door {}']);
    await recipe.expectNothingRefused();
  },
);

recipeTest('esphome', 'it accepts the file, and reads the log of a device that reports', async (recipe) => {
  const gateway = await recipe.startBox();
  await recipe.run('user add');
  await recipe.configure('flows:');
  const [cwd, esphome] = [scratchDir(), [installed('esphome/bin/python'), '-m', 'esphome']];
  const file = parse(recipe.block('reboot_timeout'));
  const device = { esphome: { name: 'greenhouse' }, esp8266: { board: 'd1_mini' }, wifi: { ssid: 'test' }, logger: {} };
  writeFileSync(
    join(cwd, 'greenhouse.yaml'),
    stringify({ ...device, ...file, mqtt: { ...file.mqtt, port: gateway.mqttPort } }),
  );
  const resolved = execFileSync(esphome[0], [...esphome.slice(1), 'config', '--show-secrets', 'greenhouse.yaml'], {
    cwd,
  });
  const { mqtt } = parse(String(resolved), { logLevel: 'error' });

  const readings = await recipe.watch('sensors/#');
  const { username, password, will_message: will, birth_message: birth } = mqtt;
  const firmware = await connectMqtt(mqtt.port, { username, password, will, protocolVersion: 4 });
  await firmware.subscribeAsync(['esphome/discover', 'esphome/ping/greenhouse']);
  firmware.publish(birth.topic, birth.payload, birth);
  firmware.publish('esphome/discover/greenhouse', '{"name":"greenhouse"}', { qos: 2 });
  firmware.publish(`${mqtt.discovery_prefix}/sensor/greenhouse/temperature/config`, '{}', { retain: true });
  firmware.publish(mqtt.log_topic.topic, '[D][dht]: Got 21.5', mqtt.log_topic);
  firmware.publish(`${mqtt.topic_prefix}/sensor/temperature/state`, '21.5', { retain: true });
  expect(await readings.lines(1)).toEqual(['sensors/greenhouse/temperature 21.5']);
  await launch([...esphome, ...recipe.block('esphome logs').trim().split(' ').slice(1)], { cwd }).prints('Got 21.5');
  await recipe.expectNothingRefused();
});

recipeTest('zigbee2mqtt', 'it logs in, sends a long device list, and gets the commands', async (recipe) => {
  await recipe.startBox();
  await recipe.run('user add');
  await recipe.configure('flows:');
  const data = scratchDir();
  writeFileSync(join(data, 'configuration.yaml'), recipe.block('server:'));
  const bridge = await recipe.watch('zigbee2mqtt/bridge/#');
  const command = [process.execPath, 'test/recipes/zigbee2mqtt.cjs', installed('node_modules/zigbee2mqtt')];
  const zigbee = launch(command, { env: { ZIGBEE2MQTT_DATA: data } });
  await zigbee.prints('subscribed');
  const devices = JSON.stringify(Array(200).fill({ definition: 'x'.repeat(10_000) }));
  zigbee.type(`bridge/devices ${devices}`);
  const [state, list] = await bridge.lines(2);
  expect([state, list.endsWith(devices)]).toEqual(['zigbee2mqtt/bridge/state {"state":"online"}', true]);

  const lamp = await recipe.watch('zigbee2mqtt/lamp/set');
  await recipe.run('mosquitto_pub');
  await zigbee.prints('command zigbee2mqtt/lamp/set {"state":"ON"}');
  for (const report of ['"contact":false', '"contact":false,"battery":90', '"contact":true'])
    zigbee.type(`door {${report}}`);
  await zigbee.prints('command zigbee2mqtt/lamp/set {"state":"OFF"}');
  await lamp.waitForMessages(3);
  expect(lamp.payloads().map((text) => JSON.parse(text).state)).toEqual(['ON', 'ON', 'OFF']);
  await recipe.expectNothingRefused();
});

recipeTest('sparkplug', "a node's birth, data and death become plain messages", async (recipe) => {
  const gateway = await recipe.startBox();
  await recipe.run('user add');
  await recipe.configure('flows:');
  const metrics = await recipe.watch('metrics/#');
  const node = createRequire(installed('package.json'))('sparkplug-client').newClient({
    serverUrl: `tcp://127.0.0.1:${gateway.mqttPort}`,
    username: 'line1',
    password: recipe.password,
    groupId: 'plant',
    edgeNode: 'line1',
    clientId: 'line1',
    publishDeath: true,
  });
  await once(node, 'birth');
  const payload = (metric) => ({ timestamp: Date.now(), metrics: [metric] });
  node.publishNodeBirth(payload({ name: 'Uptime', type: 'Int32', value: 1 }));
  node.publishDeviceBirth('pump', payload({ name: 'Motor/Speed', alias: 7, type: 'Int32', value: 0 }));
  node.publishDeviceData('pump', payload({ alias: 7, type: 'Int32', value: 1450 }));
  expect((await metrics.lines(3))[2]).toBe('metrics/plant/line1/pump {"Motor/Speed":1450,"state":"online"}');
  node.stop();
  expect((await metrics.lines(4))[3]).toMatch(/^metrics\/plant\/line1 \{.*"state":"offline"\}$/);
  await recipe.expectNothingRefused();
});
