// The console shows these too, so nothing here may need Node.
import { matchesTopic } from '../match/topic.ts';
import { fillPlaceholders } from './logins/placeholders.ts';
import type { AddedUser } from './shapes.ts';

export interface Instruction {
  title: string;
  text: string;
}

/** What a device must be told in order to stay within its login. */
interface DeviceSetup {
  readonly host: string;
  readonly port: number;
  readonly secure: boolean;
  readonly name: string;
  readonly password: string;
  /** Only where the topics depend on it. */
  readonly clientId: string | undefined;
  readonly publish: readonly string[];
  readonly subscribe: readonly string[];
  /** It may use a device's default topics, whatever they are. */
  readonly unlimited: boolean;
  /** A topic under which it may publish anything. */
  readonly base: string | undefined;
}

type Line = string | false | undefined;

function shellWord(text: string): string {
  return /^[\w.:/@-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

function yamlSection(fields: Record<string, string | number | boolean | undefined>): string {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return ['mqtt:', ...given.map(([key, value]) => `  ${key}: ${JSON.stringify(value)}`)].join('\n');
}

function tasmota({ host, port, secure, name, password, clientId, publish, unlimited, base }: DeviceSetup): Line {
  // Its topics are tele/TOPIC/…, stat/TOPIC/… and cmnd/TOPIC/…, unless FullTopic says otherwise.
  const topic = publish.map((filter) => /^(?:tele|\+)\/([^/+#]+)\/#$/.exec(filter)?.[1]).find(Boolean);
  const commands = [
    `MqttHost ${host}`,
    `MqttPort ${port}`,
    secure && 'SetOption103 1',
    clientId && `MqttClient ${clientId}`,
    !unlimited && (topic ? `Topic ${topic}` : `FullTopic ${base}/%prefix%/`),
    `MqttUser ${name}`,
    `MqttPassword ${password}`,
  ].filter(Boolean);
  // Backlog splits its commands at semicolons, and has no way to quote one.
  return !commands.join().includes(';') && `Backlog ${commands.join('; ')}`;
}

function espHome({ host, port, secure, name, password, clientId, publish, base }: DeviceSetup): Line {
  const mayAnnounce = publish.some((filter) => matchesTopic(filter, `homeassistant/sensor/${name}/x/config`));
  return yamlSection({
    broker: host,
    port,
    certificate_authority: secure ? 'THE TEXT OF CA.pem' : undefined,
    username: name,
    password,
    client_id: clientId,
    topic_prefix: base,
    discovery: mayAnnounce ? undefined : false,
  });
}

function zigbee2Mqtt({ host, port, secure, name, password, clientId, base }: DeviceSetup): Line {
  const server = `${secure ? 'mqtts' : 'mqtt'}://${host.includes(':') ? `[${host}]` : host}:${port}`;
  const ca = secure ? '/path/to/CA.pem' : undefined;
  return yamlSection({ server, ca, user: name, password, client_id: clientId, base_topic: base });
}

function shell({ host, port, secure, name, password, clientId, publish, subscribe, unlimited }: DeviceSetup): Line {
  const topic = unlimited ? 'sensors/test' : publish[0]?.replace(/[+#]/g, 'test');
  const login = [
    `-h ${host} -p ${port}`,
    secure && '--cafile CA.pem',
    `-u ${shellWord(name)} -P ${shellWord(password)}`,
    clientId && `-i ${shellWord(clientId)}`,
  ];
  const options = login.filter(Boolean).join(' ');
  if (topic) return `mosquitto_pub ${options} -t ${shellWord(topic)} -m hello`;
  return subscribe[0] && `mosquitto_sub ${options} -t ${shellWord(subscribe[0])} -v`;
}

/** What to paste into common devices, with topics that the login allows. A password that the user chose is never echoed. */
export function deviceInstructions(user: AddedUser): Instruction[] {
  const { name, password = 'PASSWORD', settings } = user;
  const port = settings?.port ?? settings?.tls_port;
  if (!settings || port === undefined) return [];
  const clientId = [...user.publish, ...user.subscribe].some((filter) => filter.includes('%c')) ? name : undefined;
  const fill = (filters: string[]): string[] => filters.flatMap((filter) => fillPlaceholders(filter, name, name) ?? []);
  const [publish, subscribe] = [fill(user.publish), fill(user.subscribe)];
  const unlimited = publish.includes('#') || publish.includes('+/#');
  const open = unlimited ? undefined : publish.find((filter) => filter.endsWith('/#') && !filter.startsWith('$'));
  const base = open?.slice(0, -2).replace(/^\+/, 'tele').replaceAll('+', 'device');
  const secure = settings.port === undefined;
  const setup = { host: settings.host, port, secure, name, password, clientId, publish, subscribe, unlimited, base };
  // These devices make up many topics of their own.
  const fits = unlimited || base !== undefined;
  const instructions: [title: string, text: Line][] = [
    ['Tasmota console', fits && tasmota(setup)],
    ['ESPHome', fits && espHome(setup)],
    ['Zigbee2MQTT', fits && zigbee2Mqtt(setup)],
    ['Shell', shell(setup)],
  ];
  return instructions.flatMap(([title, text]) => (text ? [{ title, text }] : []));
}
