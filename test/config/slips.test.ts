// biome-ignore-all lint/suspicious/noTemplateCurlyInString: configs have placeholders
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Message } from '../../src/core/message.ts';
import { compileAddress } from '../../src/pipeline/address.ts';
import { load, problems } from './loading.ts';

beforeEach(() => void vi.stubEnv('SITE', 'north'));
afterEach(() => vi.unstubAllEnvs());

const from = (filter) => `broker: {}\nflows:\n  - from: ${filter}\n    to: { stream: /all }\n`;
const to = (address) => `broker: {}\nflows:\n  - from: a/+/#\n    to:\n      topic: ${address}\n`;
const password = (text) =>
  `remotes:\n  up:\n    url: mqtts://central.test\n    password: ${text}\n    username: \${SITE}\n`;
const where = (condition) => `${from('a/#')}    steps: [{ where: ${condition} }]\n`;
const lists = (topics, address = '') => `broker: {}
receivers:
  - id: in
    transport: broker
    topics: ${topics}
senders: [{ id: out, transport: broker }]
bindings: [{ id: b, sender_id: out, address: "${address}" }]
routes: [{ id: r, receiver_id: in, bindings: [b] }]
`;

test.each([
  [lists('#'), /^5:\d+ .*topics: a # after a space starts a comment; put the value in quotes/],
  [lists('# everything'), /starts a comment/],
  [lists('[{ topic: # }]'), /^5:23 a # after a space/],
  [lists('\n      - topic: #'), /^6:\d+ .*starts a comment/],
  [lists('[{ topic: sensors/* }]'), /^5:23 .*the wildcards are/],
  [lists('[{ topic: a/# }]', 'cmnd/{subject[3:]}'), /^7:\d+ .*write \{#\}/],
  [from('#'), /^3:\d+ .*starts a comment/],
  [from('#').replaceAll('\n', '\r\n'), /starts a comment/],
  [from('[a/#, #]'), /^3:17 a # after a space/],
  [from('sensors/ #'), /^3:11 remove the space before #/],
  [from('sensors/'), /add # to take/],
  [from('sensors/**'), /the wildcards are/],
  [from('sensors/temp*'), /the wildcards are/],
  [from('sensors.>'), /the wildcards are/],
  [from('sensors.#'), /separated by \//],
  [from('a/#, b/#'), /as a list/],
  [from('a/b, c/d'), /as a list/],
  [from('"sensors/a "'), /ends with a space/],
  [from('sensors\u200b/#'), /invisible/],
  [from('“sensors/a”'), /curly quotes/],
  [from('"\'sensors/a\'"'), /quotes would be part/],
  [from('mqtt://host/a'), /this is a URL/],
  [from('sensors/{room}/t'), /write \+ there/],
  [from('sites/$SITE/#'), /write the variable SITE as \$\{SITE\}/],
  [to('{subject}'), /^5:\d+ .*starts with \{ needs quotes/],
  [to('{subject}/x'), /^5:14 text that holds \{ \} needs quotes/],
  [from('a/#').replace('stream: /all', 'topic: cmnd/{#}'), /^4:18 text that holds \{ \} needs quotes/],
  [to('b/{topic}'), /written \{subject\}/],
  [to('b/{Subject}'), /written \{subject\}/],
  [to('b/{subjet}'), /written \{subject\}/],
  [to('b/{ subject }'), /remove the spaces/],
  [to('b/{{subject}}'), /unmatched/],
  [to('b/{+}'), /\{\+1\}/],
  [to('b/{1}'), /\{\+1\}/],
  [to('b/{+2}'), /has no \+ number 2/],
  [to('b/{payload.id}'), /\{\$\.name\}/],
  [to('b/{$id}'), /\{\$\.name\}/],
  [to('b/{id|upper}'), /no expression/],
  [to('b/#'), /wildcard/],
  [`${to('b/{SITE}')}bridge: { id: "\${SITE}" }`, /write the variable SITE/],
  [password('#abc1'), /^4:\d+ .*put the value in quotes/],
  [password('@abc1'), /^4:15 text that starts with this character needs quotes$/],
  [password('%abc1'), /needs quotes$/],
  [password('>abc1'), /needs quotes$/],
  [password('abc1: x'), /needs quotes/],
  [password('“abc1”'), /curly quotes/],
  [password('${SITE'), /write a variable as/],
  [password('${ SITE }'), /write a variable as/],
  [password('${SITE:abc1}'), /write a variable as/],
  [password('${env:SITE}'), /write a variable as/],
  [password('$(SITE)'), /write a variable as/],
  ['http: { admin_api_key: ${SITE} }', /^1:24 text that holds \{ \} needs quotes/],
  ['broker:\n  listen: [::1]:1883\n', /^2:11 an IPv6 address needs quotes/],
  ['broker: { listen: [::1]:1883 }\n', /an IPv6 address needs quotes/],
  [where('{ field: payload.t, operator: gt, value: 1 }'), /written \$\.name/],
  [where('{ field: topic, operator: eq, value: a }'), /written subject/],
  [where('{ field: subject, operator: prefix, value: a/# }'), /operator: topic/],
])('a slip gets one message, with its fix (%#)', async (text, fix) => {
  const found = await problems(text);
  expect(found).toEqual([expect.stringMatching(fix)]);
  expect(found[0]).not.toContain('abc1');
});

test.each([
  from('"#"'),
  from('a/# # all of a'),
  from('$SYS/#'),
  from('homie/+/$state'),
  from('zigbee2mqtt/Living room, left'),
  from("zigbee2mqtt/Kids' room/#"),
  from('/leading/slash'),
  to('b/{x-device.id}/{header.topic}/{$.a[0]}/{+1}/{#}'),
  'broker: #on\nhttp: # defaults\nflows: #none yet\n',
])('what only looks like a slip is valid (%#)', async (text) => {
  expect(await problems(text)).toEqual([]);
});

test.each([
  ['"#abc1"', '#abc1'],
  ['ab#c$D{e}', 'ab#c$D{e}'],
  ['$${SITE', '${SITE'],
  ['$${SITE}', '${SITE}'],
  ['${NOT_SET_ANYWHERE:-fall back}', 'fall back'],
  ['${SITE:-other}', 'north'],
])('the password %s is read as meant', async (written, meant) => {
  expect((await load(password(written))).sessions[0].options.session.password).toBe(meant);
});

test('an address may name a header as a condition does', () => {
  const message = new Message({ subject: 'a', payload: Buffer.alloc(0), headers: { topic: 'x' } });
  expect(compileAddress('b/{header.topic}')(message)).toBe('b/x');
});
