// Zigbee2MQTT's settings and MQTT code, without the part that needs a stick. Publishes each line of input: NAME PAYLOAD.
const { createInterface } = require('node:readline');

const load = (name) => require(`${process.argv[2]}/dist/${name}`);

async function main() {
  const problems = load('util/settings').validate();
  if (problems.length > 0) throw new Error(problems.join('\n'));
  load('util/logger').default.init();
  const bus = new (load('eventBus').default)();
  const mqtt = new (load('mqtt').default)(bus);
  bus.onMQTTMessage(mqtt, ({ topic, message }) => console.log(`command ${topic} ${message}`));
  await mqtt.connect();
  console.log('subscribed');
  for await (const line of createInterface(process.stdin)) {
    const [name, payload] = line.split(' ');
    await mqtt.publish(name, payload, { skipLog: true, clientOptions: { retain: name.startsWith('bridge/') } });
  }
}

void main();
