// biome-ignore-all lint/suspicious/noTemplateCurlyInString: configs have placeholders
import fc from 'fast-check';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import * as z from 'zod';
import { DESTINATION_FORMS } from '../../src/config/flows/destination-forms.ts';
import { overlaps, withoutOverlaps } from '../../src/config/flows/overlap.ts';
import { secretSpans } from '../../src/config/secret-spans.ts';
import { starterConfig } from '../../src/config/starter.ts';
import { destinations, mqttRemote } from '../../src/core/fields.ts';
import { featureSpecs } from '../../src/features/specs.ts';
import { matchesTopic } from '../../src/match/topic.ts';
import { load, problems } from './loading.ts';

afterEach(() => vi.unstubAllEnvs());

const site = (flows, remotes = { central: 'mqtts://central.test' }, more = {}) =>
  JSON.stringify({ broker: {}, remotes, flows, ...more });
const ids = (parts) => parts.map(({ id }) => id);

test('a flow resolves to what the five lists do', async () => {
  const short = await load(
    site([{ from: 'a/#', to: { remote: 'central', topic: 'b/{#}' } }], {
      central: { url: 'mqtt://h', client_id: 'me' },
    }),
  );
  const long = await load(`broker: {}
sessions: [{ id: central, transport: mqtt, session_mode: persistent, options: { session: { broker_url: "mqtt://h", client_id: me } } }]
receivers: [{ id: "topic:a/#", transport: broker, topics: [{ topic: a/# }] }]
senders: [{ id: central, session_id: central, options: { sender: { qos: source, retain: source } } }]
bindings: [{ id: a/#->central, sender_id: central, address: "b/{#}" }]
routes: [{ id: a/#->central, receiver_id: "topic:a/#", bindings: [a/#->central] }]`);
  expect(short.receivers).toEqual(long.receivers);
  expect(short.routing.routes).toMatchObject(long.routing.routes);
  expect(short.sessions).toMatchObject([{ session_mode: 'persistent', options: { session: { client_id: 'me' } } }]);
  expect(short.senders).toMatchObject([{ id: 'central', options: { sender: { qos: 'source', retain: 'source' } } }]);
});

test('every mistake is listed where it was written', async () => {
  const text = `broker: {}
remotes:
  central:
    url: mqtts://central.test
    keep_alive: soon
    pasword: x
  other: { url: central.test }
flows:
  - from: a/#
    to: { remote: centrl }
  - from: { remote: central, topic: a/#/b }
    to: [{ strem: /a }, { stream: /b, max_client: 1 }]
  - from: a/+
    where: { field: subject, operator: exists }
    to: { remote: central, topic: "b/{#}" }
  - from: a/#
    to: /events
  - from: a/#
`;
  expect(await problems(text)).toEqual(
    [
      /^5:17 remotes.central.keep_alive: expected a/,
      /^6:5 remotes.central.pasword: unknown key; did you mean "password"/,
      /^7:17 remotes.other.url: a URL starts with its scheme/,
      /^10:19 flows\[0\].to.remote: there is no remote "centrl"; did you mean "central"/,
      /^11:37 flows\[1\].from.topic: # must be the whole last level/,
      /^12:12 .*did you mean "stream"/,
      /^12:39 .*did you mean "max_clients"/,
      /^14:5 .*this is a step/,
      /^15:35 .*the filter a\/\+ has no #/,
      /^17:9 .*\{ stream: PATH \}/,
      /^18:5 flows\[4\].to: this key is required/,
    ].map((problem) => expect.stringMatching(problem)),
  );
});

test.each([
  ['mqtts://me:p%40ss@h', { topic: 'a' }, 'mqtt'],
  ['amqps://h', { exchange: 'x' }, 'amqp091'],
  ['amqp10s://h', { topic: '/queues/a' }, 'amqp10'],
  ['redis://localhost:6379/2', {}, 'redis'],
  ['https://sqs.eu-west-1.amazonaws.com/123456789012/a', {}, 'sqs'],
  ['pulsar+ws://h:8080', { topic: 'a' }, 'pulsar'],
])('the URL %s picks its transport', async (url, beside, transport) => {
  const { routing } = await load(site([{ from: 'a', to: { remote: 'r', ...beside } }], { r: url }));
  expect(routing.routes[0].bindings[0].targets).toMatchObject([{ transport, through_outbox: true }]);
});

test('too many subscriptions at one remote are refused once', async () => {
  const flows = [0, 1, 2, 3].map((flow) => ({
    from: { remote: 'central', topic: Array.from({ length: 1000 }, (_, n) => `${flow}/${n}`) },
    to: { stream: '/all' },
  }));
  expect(await problems(site(flows))).toEqual([expect.stringContaining('more than 2000 filters')]);
});

test('a login in a URL is a secret', async () => {
  const { sessions, secrets } = await load(site([], { r: 'mqtts://me:p%40ss@h' }));
  expect(sessions[0].options.session).toMatchObject({ broker_url: 'mqtts://h', username: 'me', password: 'p@ss' });
  expect(secrets).toContain('p@ss');
});

test("a webhook's tokens are secrets, and its wildcards are checked", async () => {
  const to = { webhook: 'https://h.test/bot12345:abcdefgh/{+1}?p=h&db=x', headers: { 'X-Auth': 'abc', Accept: 'a/b' } };
  const text = site([{ from: 'a/+', to }]);
  const { secrets, routing } = await load(text);
  expect(secrets).toContain('bot12345:abcdefgh');
  expect(JSON.stringify(routing)).not.toContain('abcdefgh');
  expect(routing.routes[0].bindings).toMatchObject([{ address: '+1={+1}', filters: ['a/+'] }]);
  expect(secretSpans(text).map(({ source }) => source)).toEqual(['bot12345:abcdefgh', 'h', '"abc"']);
  expect(await problems(site([{ from: 'a/#', to }]))).toEqual([expect.stringContaining('has no + number 1')]);
});

test('check does without the variables, even of a whole URL', async () => {
  const flows = [{ from: { remote: 'r', topic: '${NO_SITE}/#' }, to: { remote: 'r', topic: '${NO_SITE}/{#}' } }];
  expect(
    await problems(site(flows, { r: { url: '${NO_URL}', password: '${NO_PASSWORD}' } }), { secrets: 'skip' }),
  ).toEqual([]);
});

test('a flow keeps its outbox whatever the other flows, their order and the variables are', async () => {
  const remotes = { central: 'mqtts://central.test', rabbit: 'amqps://rabbit.test' };
  const flows = [
    { from: 'a/#', to: { remote: 'central', topic: '${SITE}/{subject}' } },
    { from: 'b/#', to: { remote: 'central', qos: 0 } },
    { from: 'c/#', to: { remote: 'central', timeout: '5s' } },
    { from: 'd/#', to: { remote: 'rabbit', exchange: 'x' } },
    { from: 'e/#', to: { remote: 'rabbit', exchange: 'y' } },
  ];
  const outboxes = ['central', 'central', 'central~timeout=5s', 'rabbit:x', 'rabbit:y'];
  await fc.assert(
    fc.asyncProperty(fc.shuffledSubarray([0, 1, 2, 3, 4]), fc.constantFrom('n', 's'), async (chosen, name) => {
      vi.stubEnv('SITE', name);
      const { routing, senders } = await load(
        site(
          chosen.map((index) => flows[index]),
          remotes,
        ),
      );
      expect(routing.routes.map(({ bindings }) => bindings[0].sender_id)).toEqual(
        chosen.map((index) => outboxes[index]),
      );
      expect(ids(senders)).toContain(routing.heirs.central);
    }),
    { seed: 17, numRuns: 30 },
  );
});

test('the subscriptions of a remote cover every filter, and no topic twice', () => {
  const levels = (...names) => fc.array(fc.constantFrom(...names), { minLength: 1, maxLength: 3 });
  const filter = fc
    .tuple(levels('a', 'b', '+'), fc.boolean())
    .map(([names, open]) => names.join('/') + (open ? '/#' : ''));
  fc.assert(
    fc.property(fc.array(filter, { minLength: 2, maxLength: 5 }), levels('a', 'b', 'c'), (filters, names) => {
      const matches = (one) => matchesTopic(one, names.join('/'));
      const joined = withoutOverlaps(
        filters.map((topic) => ({ topic })),
        (one) => one,
      ).filter(({ topic }) => matches(topic));
      expect(joined.length).toBeLessThanOrEqual(1);
      if (filters.some(matches)) expect(joined).toHaveLength(1);
      if (matches(filters[0]) && matches(filters[1])) expect(overlaps(filters[0], filters[1])).toBe(true);
    }),
    { seed: 17, numRuns: 2000 },
  );
});

test("a feature's section can have a flow's `to`, and name a remote", async () => {
  const schema = z.strictObject({ link: mqttRemote(), rules: z.array(z.strictObject({ to: destinations() })) });
  featureSpecs.set('pager', { schema });
  onTestFinished(() => void featureSpecs.delete('pager'));
  const rules = [{ to: { remote: 'central', topic: 'pages' } }];
  const { features, routing } = await load(site([], undefined, { pager: { link: 'central', rules } }));
  expect(features.pager).toMatchObject({ link: { id: 'central' }, rules: [{ to: routing.routes[0].id }] });
  expect(routing.routes[0].bindings).toMatchObject([{ address: 'pages', targets: [{ through_outbox: true }] }]);
  expect(await problems(site([], undefined, { pager: { link: 'nope', rules: [{ to: { strem: '/a' } }] } }))).toEqual([
    expect.stringContaining('pager.link: there is no remote "nope"'),
    expect.stringContaining('pager.rules[0].to.strem'),
  ]);
});

test('a new kind of destination is one entry', async () => {
  DESTINATION_FORMS.archive = { description: '', transport: 'redis', option: 'key_prefix', viaRemote: true };
  onTestFinished(() => void delete DESTINATION_FORMS.archive);
  const flows = [{ from: 'a', to: { archive: 'old', encode: 'json' } }];
  expect((await load(site(flows, { db: 'redis://localhost:1' }))).senders).toMatchObject([
    { id: 'archive:old~encode=json', options: { address: 'redis://localhost:1', key_prefix: 'old', encode: 'JSON' } },
    { id: 'db' },
  ]);
  expect(await problems(site(flows))).toEqual([expect.stringContaining('this needs one redis remote')]);
});

test('the starter is valid as it is, and with its examples turned on', async () => {
  const starter = starterConfig('0.0.0.0', 'a-key-for-the-stream');
  expect((await load(starter)).routing.routes).toHaveLength(1);
  expect((await load(starter.replace(/^#(?= {2})/gm, ''), { secrets: 'skip' })).routing.routes).toHaveLength(4);
});
