// The console shows these too, so nothing here may need Node.
import type { AddedUser } from './shapes.ts';

export interface Instruction {
  title: string;
  text: string;
}

function shellWord(text: string): string {
  return /^[\w.:/@-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** What to paste into common devices. A password that the user chose is never echoed. */
export function deviceInstructions({ name, password = 'PASSWORD', settings, publish }: AddedUser): Instruction[] {
  if (!settings) return [];
  const { host, port } = settings;
  const [user, secret] = [JSON.stringify(name), JSON.stringify(password)];
  const url = `mqtt://${host.includes(':') ? `[${host}]` : host}:${port}`;
  const topic = publish[0]?.replace(/^#$/, 'sensors/test').replace(/[+#]/g, 'test');
  const login = `-h ${host} -p ${port} -u ${shellWord(name)} -P ${shellWord(password)}`;
  const instructions: [title: string, text: string | false | undefined][] = [
    // Backlog splits its commands at semicolons, and has no way to quote one.
    [
      'Tasmota console',
      !name.includes(';') && `Backlog MqttHost ${host}; MqttPort ${port}; MqttUser ${name}; MqttPassword ${password}`,
    ],
    ['ESPHome', `mqtt:\n  broker: "${host}"\n  port: ${port}\n  username: ${user}\n  password: ${secret}`],
    ['Zigbee2MQTT', `mqtt:\n  server: ${url}\n  user: ${user}\n  password: ${secret}`],
    ['Shell', topic && `mosquitto_pub ${login} -t ${shellWord(topic)} -m hello`],
  ];
  return instructions.flatMap(([title, text]) => (text ? [{ title, text }] : []));
}
