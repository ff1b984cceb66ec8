import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { deviceInstructions } from '../../src/broker/instructions.ts';

function textsFor(rules, settings = { host: '192.0.2.1', port: 1883 }) {
  const instructions = deviceInstructions({ name: 'pump', password: 'pw', subscribe: [], ...rules, settings });
  return Object.fromEntries(instructions.map(({ title, text }) => [title, text]));
}

test.each([
  ['#', 'MqttPort 1883', undefined, '-t sensors/test'],
  ['+/%u/#', 'Topic pump', 'tele/pump', '-t test/pump/test'],
  ['shed/%c/#', 'MqttClient pump; FullTopic shed/pump/%prefix%/', 'shed/pump', '-i pump -t shed/pump/test'],
])('devices with the grant %s are told topics within it', (grant, tasmota, base, shell) => {
  const texts = textsFor({ publish: [grant] });
  expect(texts['Tasmota console'].endsWith(`${tasmota}; MqttUser pump; MqttPassword pw`)).toBe(true);
  expect([parse(texts.ESPHome).mqtt.topic_prefix, parse(texts.Zigbee2MQTT).mqtt.base_topic]).toEqual([base, base]);
  expect(texts.Shell).toContain(shell);
});

test('a login that no such device fits gets only the shell, and a TLS-only broker its TLS port', () => {
  expect(Object.keys(textsFor({ publish: ['one/topic'] }))).toEqual(['Shell']);
  expect(textsFor({ publish: [], subscribe: ['a/#'] }, { host: 'box', tls_port: 8883 })).toEqual({
    Shell: "mosquitto_sub -h box -p 8883 --cafile CA.pem -u pump -P pw -t 'a/#' -v",
  });
});
