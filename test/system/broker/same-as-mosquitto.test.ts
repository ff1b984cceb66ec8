// Each conversation is sent, byte for byte, to a real Mosquitto and to this broker, and what comes back is compared.
import { generate } from 'mqtt-packet';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parseAclFile } from '../../../src/broker/logins/acl-file.ts';
import { openBroker, RawClient, until } from '../../broker/support.ts';
import { type Mosquitto, startMosquitto } from '../../support/mosquitto.ts';

type Ours = Awaited<ReturnType<typeof openBroker>>;

const sized = (value) => [0, Buffer.from(value).length, ...Buffer.from(value)];
const packet = (first, ...body) => Buffer.of(first, body.flat().length, ...body.flat());
/** A CONNECT that mqtt-packet would refuse to write. */
const rawConnect = (level, flags, ...rest) =>
  packet(0x10, sized((level & 0x7f) === 3 ? 'MQIsdp' : 'MQTT'), level, flags, 0, 60, ...rest);

function describePacket({
  cmd,
  topic,
  payload,
  qos,
  retain,
  properties,
  granted,
  messageId,
  sessionPresent,
  ...codes
}) {
  // "No matching subscribers" is a success that a broker may or may not report.
  const code = codes.reasonCode === 0x10 ? 0 : (codes.reasonCode ?? codes.returnCode ?? 0);
  if (cmd === 'connack') return `connack ${code} present=${sessionPresent}`;
  if (cmd !== 'publish') return `${cmd} ${messageId} ${granted ?? code}`;
  const more = Object.entries(properties ?? {}).sort(([a], [b]) => a.localeCompare(b));
  return `${topic}=${payload} qos=${qos} retain=${retain} ${JSON.stringify(more)}`;
}

/** One client's side of a conversation. Every step ends once the broker has dealt with it, or has hung up. */
class Party {
  readonly #client: RawClient;

  constructor(client: RawClient) {
    this.#client = client;
  }

  get outcome() {
    const { packets, socket } = this.#client;
    // Brokers choose their own packet ids, and Mosquitto 2.0 does not always say why it hangs up.
    const answers = packets.filter(({ cmd }) => !['publish', 'pubrel', 'pingresp', 'disconnect'].includes(cmd));
    return {
      answers: answers.map(describePacket),
      messages: this.#client.messages.map(describePacket),
      connected: !socket.destroyed,
    };
  }

  async send(what, ...awaited) {
    const client = this.#client;
    client.socket.write(Buffer.isBuffer(what) ? what : generate(what, { protocolVersion: client.version }));
    try {
      for (const cmd of awaited) await client.next(cmd);
      client.send({ cmd: 'pingreq' });
      await client.next('pingresp');
    } catch {
      await client.closed;
    }
    return this;
  }

  settle() {
    return this.send(Buffer.alloc(0));
  }

  publish(topic, payload, options = {}) {
    const publish = this.#client.publishPacket(topic, payload, options);
    return this.send(publish, ...[[], ['puback'], ['pubrec', 'pubcomp']][publish.qos]);
  }

  subscribe(filters, options = {}, properties = undefined) {
    const subscriptions = [filters].flat().map((topic) => ({ topic, qos: 1, ...options }));
    return this.send({ cmd: 'subscribe', messageId: 1, subscriptions, properties }, 'suback');
  }

  /** With no DISCONNECT. */
  async vanish() {
    this.#client.socket.end();
    await this.#client.closed;
  }

  destroy() {
    this.#client.socket.destroy();
  }
}

let conversations = 0;

/** Returns what each of the script's clients saw. `t` is a topic and client id that no other conversation uses. */
async function converse(port, script, version, t) {
  const parties: Party[] = [];
  const connect = async (options = {}, level = version) => {
    const client = await RawClient.open(port, level);
    const party = new Party(client);
    const first = Buffer.isBuffer(options)
      ? options
      : client.connectPacket({ clientId: `${t}-${parties.length}`, ...options });
    parties.push(party);
    return party.send(first, 'connack');
  };
  await script(connect, t, version);
  for (const party of parties) if (party.outcome.connected) await party.settle();
  const outcomes = parties.map(({ outcome }) => outcome);
  for (const party of parties) party.destroy();
  return outcomes;
}

const ALL = [3, 4, 5];
const kept = (clientId) => ({ clientId, clean: false, properties: { sessionExpiryInterval: 600 } });
const connecting = (bytes) => (connect, t) => connect(bytes(t));
const sending =
  (bytes, ...awaited) =>
  async (connect, t) =>
    (await connect()).send(bytes(t), ...awaited);
const noProperties = (version) => (version === 5 ? [0] : []);

/** By name: the protocol levels, and the script. */
const ON_DEFAULTS = {
  'each QoS to each QoS': [
    ALL,
    async (connect, t) => {
      for (const qos of [0, 1, 2]) await (await connect()).subscribe(`${t}/+`, { qos });
      const publisher = await connect();
      for (const qos of [0, 1, 2]) await publisher.publish(`${t}/${qos}`, 'x', { qos });
    },
  ],
  'retaining, replacing and clearing': [
    ALL,
    async (connect, t) => {
      const [live, publisher] = [await connect(), await connect()];
      await live.subscribe(`${t}/#`);
      for (const [name, payload] of [
        ['a', '1'],
        ['a', '2'],
        ['b', '3'],
        ['b', ''],
      ])
        await publisher.publish(`${t}/${name}`, payload, { retain: true });
      await (await (await connect()).subscribe(`${t}/#`)).subscribe(`${t}/#`, { qos: 0 });
    },
  ],
  'empty levels, spaces, other scripts and $ topics': [
    ALL,
    async (connect, t) => {
      const client = await (await connect()).subscribe([`${t}/#`, `/${t}/+`, `+/${t}/wild`, `$x/${t}/named`]);
      for (const topic of [t, `${t}/`, `${t}//a`, `/${t}/`, `${t}/a b/é漢🌡`, `$x/${t}/wild`, `$x/${t}/named`])
        await client.publish(topic, 'x');
    },
  ],
  'unsubscribing, also from nothing': [
    ALL,
    async (connect, t) => {
      const client = await (await connect()).subscribe(t);
      await client.send({ cmd: 'unsubscribe', messageId: 2, unsubscriptions: [t, 'never'] }, 'unsuback');
      await client.publish(t, 'x');
    },
  ],
  'a persistent session, resumed and then cleaned': [
    ALL,
    async (connect, t) => {
      await (await (await connect(kept(t))).subscribe(t)).send({ cmd: 'disconnect' });
      const publisher = await connect();
      for (const qos of [0, 1, 2]) await publisher.publish(t, `${qos}`, { qos });
      await (await connect(kept(t))).settle();
      await connect({ clientId: t });
      await publisher.publish(t, 'unheard');
    },
  ],
  'wills, with and without a DISCONNECT': [
    ALL,
    async (connect, t) => {
      await (await connect()).subscribe(`${t}/#`);
      const will = (name) => ({ will: { topic: `${t}/${name}`, payload: 'gone', qos: 1, retain: true } });
      await (await connect(will('polite'))).send({ cmd: 'disconnect' });
      await (await connect(will('abrupt'))).vanish();
      await (await connect()).subscribe(`${t}/#`);
    },
  ],
  'a shared subscription': [
    ALL,
    async (connect, t) => {
      await (await (await connect()).subscribe(`$share/g/${t}`)).publish(t, 'x');
    },
  ],
  'a repeated QoS 2 message': [
    ALL,
    async (connect, t, version) => {
      const client = await (await connect()).subscribe(t, { qos: 0 });
      const copy = (dup) =>
        generate({ cmd: 'publish', topic: t, payload: 'x', qos: 2, messageId: 9, dup }, { protocolVersion: version });
      await client.send(Buffer.concat([copy(false), copy(true)]), 'pubcomp', 'pubcomp');
    },
  ],
  'acknowledgements of nothing': [
    ALL,
    sending(() => Buffer.of(0x40, 2, 0, 9, 0x62, 2, 0, 9, 0x70, 2, 0, 9), 'pubcomp'),
  ],
  "Tasmota's default login": [ALL, (connect) => connect({ username: 'DVES_USER', password: Buffer.from('DVES_PASS') })],
  'a long client id': [ALL, (connect, t) => connect({ clientId: t.padEnd(200, 'x') })],
  'no client id': [[3, 4], (connect, _, version) => connect(rawConnect(version, 0x02, sized('')))],
  'no client id for a kept session': [[4], connecting(() => rawConnect(4, 0, sized('')))],
  'an unknown protocol level': [[4], connecting((t) => rawConnect(6, 2, sized(t)))],
  'publishing under $SYS': [
    ALL,
    async (connect, t) => {
      const client = await (await connect()).subscribe([`$SYS/${t}`, `$SYS/broker/connection/${t}/state`]);
      await client.publish(`$SYS/${t}`, 'x');
      await client.publish(`$SYS/broker/connection/${t}/state`, '1', { retain: true });
    },
  ],
  "a bridge's own messages do not come back, and others keep their retain flag": [
    [3, 4],
    async (connect, t, version) => {
      const bridge = await (await connect(rawConnect(0x80 | version, 2, sized(t)))).subscribe(`${t}/#`);
      await bridge.publish(`${t}/own`, 'x');
      await (await connect()).publish(`${t}/other`, 'x', { retain: true });
    },
  ],
  'a repeated PUBREL with DUP': [ALL, sending(() => Buffer.of(0x6a, 2, 0, 1), 'pubcomp')],
  'a repeated SUBSCRIBE with DUP': [[4], sending((t) => packet(0x8a, 0, 1, sized(t), 1), 'suback')],
  'a repeated UNSUBSCRIBE with DUP': [[4], sending((t) => packet(0xaa, 0, 1, sized(t)), 'unsuback')],
  'a SUBSCRIBE with no flags': [[4], sending((t) => packet(0x80, 0, 1, sized(t), 1), 'suback')],
  'the reserved flag of a CONNECT': [[3, 4], (connect, t, version) => connect(rawConnect(version, 0x03, sized(t)))],
  'a user name that is flagged and missing': [
    [3, 4],
    (connect, t, version) => connect(rawConnect(version, 0x82, sized(t))),
  ],
  'a will QoS with no will': [[3], connecting((t) => rawConnect(3, 0x0a, sized(t)))],
  'a client id that is not UTF-8': [
    [3, 4],
    (connect, _, version) => connect(rawConnect(version, 2, sized([0xff, 0xfe]))),
  ],
  'a filter that is not UTF-8': [
    ALL,
    async (connect, _, version) =>
      (await connect()).send(packet(0x82, 0, 1, noProperties(version), sized([0xc0, 0xaf]), 0)),
  ],
  'packet id 0': [
    ALL,
    async (connect, t, version) => {
      await (await connect()).send(packet(0x32, sized(t), 0, 0, noProperties(version)));
      await (await connect()).send(packet(0x82, 0, 0, noProperties(version), sized(t), 0));
    },
  ],
  'a wildcard or a control character in a topic': [
    ALL,
    async (connect, t) => {
      for (const end of ['#', '+', '\r', '\u0085', '\uFFFF']) await (await connect()).publish(`${t}/${end}`, 'x');
    },
  ],
  'QoS 3': [[3, 4], sending((t) => packet(0x36, sized(t), 0, 1))],
  'a second CONNECT': [[4], sending((t) => rawConnect(4, 2, sized(t)))],
  'properties, identifiers and an alias from the client': [
    [5],
    async (connect, t) => {
      const client = await (await connect()).subscribe(t, {}, { subscriptionIdentifier: 300 });
      const properties = {
        contentType: 'c',
        responseTopic: 'r',
        correlationData: Buffer.of(0, 255),
        userProperties: { k: ['1', '2'] },
      };
      await client.publish(t, 'x', { properties: { ...properties, topicAlias: 1 } });
      await client.publish('', 'y', { properties: { topicAlias: 1 } });
    },
  ],
  'No Local, Retain As Published and Retain Handling': [
    [5],
    async (connect, t) => {
      const publisher = await (await connect()).subscribe(t, { nl: true });
      await publisher.publish(t, 'first', { retain: true });
      for (const rh of [0, 1, 2])
        await (await (await connect()).subscribe(t, { rh, rap: true })).subscribe(t, { rh, rap: true });
      await publisher.publish(t, 'second', { retain: true });
    },
  ],
  'a DISCONNECT that asks for the will': [
    [5],
    async (connect, t) => {
      await (await connect()).subscribe(t);
      await (await connect({ will: { topic: t, payload: 'x' } })).send({ cmd: 'disconnect', reasonCode: 4 });
    },
  ],
};

const USERS = { plug: 'one', home: 'two' };
const ACL = [
  'user home',
  'topic read tele/#',
  'topic readwrite cmnd/#',
  'topic deny cmnd/+/secret',
  'pattern write tele/%u/%c/#',
  'pattern read cmnd/%u/#',
];
const as = (username, more = {}) => ({ username, password: Buffer.from(USERS[username]), ...more });

const WITH_RULES = {
  'each user gets and sends its own topics': [
    ALL,
    async (connect, t) => {
      const [plug, home] = [await connect(as('plug', { clientId: t })), await connect(as('home'))];
      for (const client of [plug, home]) await client.subscribe(['#', 'elsewhere']);
      for (const topic of [`tele/plug/${t}/a`, 'tele/plug/other/a', 'cmnd/plug/on', 'cmnd/fan/on', 'cmnd/plug/secret'])
        for (const client of [plug, home]) for (const qos of [0, 1]) await client.publish(topic, 'x', { qos });
    },
  ],
  'a will outside the grant': [
    ALL,
    async (connect, t) => {
      await (await connect(as('home'))).subscribe('#');
      await (await connect(as('plug', { will: { topic: `cmnd/${t}`, payload: 'x' } }))).vanish();
    },
  ],
  'no login': [ALL, (connect) => connect()],
};

const answered = (...answers) => [{ answers: expect.arrayContaining(answers), connected: true }];
const HUNG_UP = [{ connected: false }];

/** Those of docs/broker.md that bytes can show. Mosquitto's side depends on its release, so only ours is stated. */
const ON_PURPOSE = {
  'an invalid filter is refused alone': [
    4,
    (connect) => connect().then((client) => client.subscribe(['a/#/b', 'a'])),
    answered('suback 1 128,1'),
  ],
  'overlapping subscriptions bring one copy': [
    5,
    async (connect, t) => (await (await connect()).subscribe([t, `${t}/#`])).publish(t, 'x'),
    [{ messages: [expect.any(String)] }],
  ],
  'MQTT 3.1 may repeat a SUBSCRIBE with DUP': [
    3,
    sending((t) => packet(0x8a, 0, 1, sized(t), 1), 'suback'),
    answered('suback 1 1'),
  ],
  'and an UNSUBSCRIBE': [3, sending((t) => packet(0xaa, 0, 1, sized(t)), 'unsuback'), answered('unsuback 1 0')],
  'DUP at QoS 0 is malformed': [4, sending((t) => packet(0x38, sized(t))), HUNG_UP],
  'but not in MQTT 3.1': [3, sending((t) => packet(0x38, sized(t))), answered()],
  'No Local on a shared subscription is an error': [
    5,
    async (connect) => (await connect()).subscribe('$share/g/a', { nl: true }),
    HUNG_UP,
  ],
  'a Maximum Packet Size of 0 is an error': [
    5,
    (connect) => connect({ properties: { maximumPacketSize: 0 } }),
    HUNG_UP,
  ],
};

function compare(title, scripts, mosquittoOptions, setUp) {
  describe(title, () => {
    let mosquitto: Mosquitto;
    let ours: Ours;
    beforeAll(async () => {
      [mosquitto, ours] = await Promise.all([startMosquitto(mosquittoOptions), setUp()]);
    });
    afterAll(() => Promise.all([mosquitto.stop(), ours.close()]));
    const cases = Object.entries(scripts).flatMap(([name, [levels, script]]) =>
      levels.map((level) => [name, level, script]),
    );
    test.each(cases)('%s, at level %i', async (_name, level, script) => {
      const t = `t${++conversations}`;
      const [theirs, own] = await Promise.all([mosquitto, ours].map(({ port }) => converse(port, script, level, t)));
      expect(own).toEqual(theirs);
    });
  });
}

compare('on default settings', ON_DEFAULTS, {}, () => openBroker({ allow_anonymous: true }));

compare('with one password file and ACL file', WITH_RULES, { users: USERS, acl: ACL }, async () => {
  const acl = ACL.join('\n');
  const running = await openBroker({ allow_anonymous: false, anonymous: parseAclFile(acl).anonymous });
  await running.broker.users.import({
    text: Object.entries(USERS)
      .map((login) => login.join(':'))
      .join('\n'),
    acl,
  });
  return running;
});

describe('differences that remain on purpose', () => {
  let ours: Ours;
  beforeAll(async () => {
    ours = await openBroker();
  });
  afterAll(() => ours.close());
  test.each(Object.entries(ON_PURPOSE))('%s', async (_name, [level, script, expected]) => {
    expect(await converse(ours.port, script, level, `t${++conversations}`)).toMatchObject(expected);
  });
});

test.for(['mqttv31', 'mqttv311', 'mqttv50'])(
  'a Mosquitto bridge on %s delivers both ways, with no echo',
  async (protocol, { onTestFinished }) => {
    const ours = await openBroker();
    const { password } = await ours.broker.users.add({ name: 'site' });
    const here = await ours.connect();
    await here.subscribe(['#', '$SYS/broker/connection/#']);
    await here.publish('earlier', 'kept', { retain: true });
    const bridge = [
      'connection up',
      `address 127.0.0.1:${ours.port}`,
      `bridge_protocol_version ${protocol}`,
      'topic # both 1',
    ];
    const mosquitto = await startMosquitto({
      config: [...bridge, 'remote_username site', `remote_password ${password}`],
    });
    onTestFinished(() => Promise.all([mosquitto.stop(), ours.close()]));
    const there = await RawClient.connect(mosquitto.port);
    await there.subscribe('#');
    await there.received(1);
    await here.publish('down', 'command');
    await there.received(2);
    await there.publish('up', 'reading', { retain: true });
    await until(() => expect(here.payloads).toContain('reading'));
    await here.publish('down', 'last');
    await until(() => expect(there.payloads).toEqual(['kept', 'command', 'reading', 'last']));
    await mosquitto.kill();
    await until(() => expect(here.payloads).toEqual(['kept', '1', 'command', 'reading', 'last', '0']));
    expect([ours.retained().up, ours.causes()]).toEqual(['reading', []]);
  },
);
