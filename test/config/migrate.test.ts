// biome-ignore-all lint/suspicious/noTemplateCurlyInString: configs have placeholders
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { migrate } from '../../src/config/mosquitto/migrate.ts';
import { OperatorError } from '../../src/core/errors.ts';
import { scratchDir } from '../support/scratch.ts';
import { load } from './loading.ts';

const FILES = { passwd: 'pump:secret\n', other: 'fan:secret\n', acl: 'topic read public/#\npattern write tele/%c/#\n' };
const TLS = 'certfile /a.pem\nkeyfile /a.key\ncafile /ca.pem\n';
const BRIDGE = 'connection up\naddress central.test\n';

async function convert(conf, files = {}, root = scratchDir()) {
  for (const [name, text] of Object.entries({ ...FILES, ...files, 'mosquitto.conf': conf })) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text as string);
  }
  const { yaml, logins, notes } = await migrate(join(root, 'mosquitto.conf'), { root, importing: true });
  const local = (text) => text.replaceAll(root, '');
  return { ...parse(local(yaml)), yaml: local(yaml), logins, notes: notes.map(local) };
}

const SITE = `# A site
persistence true
listener 1883
listener 8883
${TLS}listener 9001 192.168.1.5
protocol websockets
password_file /passwd
acl_file acl
allow_anonymous true
persistent_client_expiration 2w
include_dir /conf.d
`;
const INCLUDED = {
  'conf.d/up.conf': `${BRIDGE}remote_username north\nremote_password a b #\${c}\nremote_clientid n\ntopic # out 1 sensors/ sites/n/\n`,
  'conf.d/README': 'not a config',
};

test('a site is carried over, and each line left behind is named', async () => {
  const { broker, flows, logins, notes, yaml } = await convert(SITE, INCLUDED);
  expect(broker).toEqual({
    listen: '0.0.0.0:1883',
    tls_listen: '0.0.0.0:8883',
    ws_listen: '192.168.1.5:9001',
    tls: { cert_file: '/a.pem', key_file: '/a.key' },
    allow_anonymous: true,
    anonymous: { publish: ['tele/%c/#'], subscribe: ['public/#'], deny: [] },
    max_session_expiry: '14d',
  });
  expect(flows).toEqual([{ from: 'sensors/#', to: { remote: 'up', topic: 'sites/n/{#}' } }]);
  expect((await load(yaml)).sessions[0].options.session).toMatchObject({
    broker_url: 'mqtt://central.test:1883',
    client_id: 'n',
    password: 'a b #${c}',
    will: { topic: '$SYS/broker/connection/n/state', payload: '0' },
  });
  expect(logins).toMatchObject({ text: FILES.passwd, acl: FILES.acl });
  expect(notes).toEqual([expect.stringMatching(/^\/mosquitto.conf:2: persistence: left behind: not needed/)]);
});

test.each([
  ['a BOM', `\ufeff${SITE}`],
  ['CRLF', SITE.replaceAll('\n', '\r\n')],
  ['CR', SITE.replaceAll('\n', '\r')],
  ['tabs and indents', SITE.replace(/^(\w+) /gm, '  $1\t')],
  ['capitals', SITE.replace(/^\w+|true|websockets/gm, (word) => word.toUpperCase())],
])('a file saved with %s means the same', async (_, text) => {
  expect(await convert(text, INCLUDED)).toEqual(await convert(SITE, INCLUDED));
});

const OPEN = 'allow_anonymous true\npassword_file passwd\n';
const CLOSED = { listen: 'off', allow_anonymous: false };
const SHUT = { listen: '0.0.0.0:1883', allow_anonymous: false };
const EACH = 'per_listener_settings true\n';

test.each([
  ['', { listen: '127.0.0.1:1883', allow_anonymous: true }, /only this machine/],
  [`listener 1883\nplugin /auth.so\n${OPEN}`, SHUT, /password_file: left behind: plugin may refuse/],
  [`listener 1883\nclientid_prefixes a\n${OPEN}`, SHUT, /clientid_prefixes may refuse/],
  [`listener 1883\nmount_point a/\n${OPEN}`, CLOSED, /mount_point: .*stays closed/],
  [`listener 1883\nbind_interface wg0\n${OPEN}`, CLOSED, /bind_interface: .*stays closed/],
  [`listener 8883\npsk_hint a\n${OPEN}`, CLOSED, /psk_hint: .*stays closed/],
  [`listener 0 /run/m.sock\n${OPEN}`, CLOSED, /Unix sockets/],
  [`listener 8883\n${TLS}require_certificate true\ncrlfile /crl\n`, CLOSED, /revoked/],
  [`listener 8883\n${TLS}require_certificate true\n${OPEN}`, CLOSED, /without that user's password/],
  [`listener 1883\nuse_username_as_clientid true\nacl_file acl\n${OPEN}`, CLOSED, /%c/],
  [`${EACH}listener 1884 127.0.0.1\nallow_anonymous true\nlistener 1883\n`, SHUT, /one listener of each kind/],
  [`${EACH}listener 1883\nlistener 9001\nprotocol websockets\nacl_file acl\n`, SHUT, /share their logins and ACL/],
  [
    `${EACH}listener 1883\nlistener 9001\nprotocol websockets\nallow_anonymous true\n`,
    { ...SHUT, ws_listen: '0.0.0.0:9001' },
    /would hold for every listener/,
  ],
])('what cannot be said here is closed, not opened (%#)', async (conf, expected, cause) => {
  const { broker, logins, notes } = await convert(conf);
  expect(broker).toEqual(expected);
  expect(logins).toBeUndefined();
  expect(notes.join('\n')).toMatch(cause);
});

test('where certificates are the logins, no password starts to count', async () => {
  const conf = `listener 8883\n${TLS}require_certificate true\nuse_identity_as_username true\nacl_file acl\n${OPEN}`;
  const { broker, logins } = await convert(conf, { acl: 'user pump\ntopic a\n' });
  expect(broker).toMatchObject({ ...CLOSED, tls: { client_ca_file: '/ca.pem', require_client_cert: true } });
  expect(logins).toEqual({ text: undefined, acl: 'user pump\ntopic a\n', passwordless: true });
});

test("a bridge's TLS settings are carried over, but not one that would check less", async () => {
  const { remotes, notes } = await convert(`${BRIDGE}bridge_cafile /ca.pem\nbridge_alpn mqtt\nbridge_insecure true\n`);
  expect(remotes.up).toMatchObject({ url: 'mqtts://central.test:1883', birth: { payload: '1', retain: true } });
  expect(remotes.up.tls).toEqual({ ca_cert_file: '/ca.pem', alpn: 'mqtt' });
  expect(notes[0]).toContain('bridge_insecure: left behind');
});

test('with no ACL, users keep the $ topics that a bridge carries', async () => {
  const { logins } = await convert(`${OPEN}${BRIDGE}topic $aws/things/a/# both 1\n`);
  expect(logins).toMatchObject({ publish: ['#', '$aws/#'], subscribe: ['#', '$aws/#'] });
});

test('what a loopback listener allows does not spread to one that takes certificates', async () => {
  const conf = `listener 1883 127.0.0.1\nlistener 8883\n${TLS}require_certificate true\nuse_identity_as_username true\n`;
  expect((await convert(`${conf}allow_anonymous true\n`)).broker).not.toHaveProperty('allow_anonymous');
  expect(await convert(conf + OPEN)).toMatchObject({ broker: CLOSED, logins: undefined });
});

test.each([
  [
    'a/+/b/# in 1 here/ there/',
    [{ from: { remote: 'up', topic: 'there/a/+/b/#' }, to: { topic: 'here/a/{+1}/b/{#}' } }],
  ],
  ['a/# out 2 "" n/ # readings', [{ from: 'a/#', to: { remote: 'up', topic: 'n/{subject}' } }]],
  ['"" out 1 a/b c/d', [{ from: 'a/b', to: { remote: 'up', topic: 'c/d' } }]],
  ['#', [{ from: '#', to: { remote: 'up', topic: '{subject}', qos: 0 } }]],
])('the bridge topic %s becomes a flow', async (topic, flows) => {
  expect((await convert(`${BRIDGE}topic ${topic}`)).flows).toEqual(flows);
});

test.each([
  ['listener 1883\nacl_file /none\n', /mosquitto.conf:2:1: acl_file: .*--root/],
  ['acl_fil acl\n', /did you mean "acl_file"/],
  ['allow_anonymous maybe\n', /expected true or false/],
  ['topic a out\n', /a connection line must come first/],
  ['listener 8883\ncafile /ca.pem\n', /needs certfile and keyfile/],
  [`${BRIDGE}topic a sideways\n`, /expected in, out or both/],
])('a file that cannot be understood is refused (%#)', async (conf, cause) => {
  await expect(convert(conf)).rejects.toThrow(cause);
});

test('a mangled file gives a valid config or a clear error', async () => {
  const root = scratchDir();
  const lines = `${SITE}${EACH}require_certificate true\nmax_packet_size 9\n${INCLUDED['conf.d/up.conf']}`.split('\n');
  const value = fc.constantFrom('', '0', '-1', '#', '""', '{x}', 'a b', '::1', '99999999999');
  const edits = fc.array(fc.tuple(fc.nat(lines.length - 1), value), { maxLength: 2 });
  await fc.assert(
    fc.asyncProperty(fc.subarray(lines), edits, async (chosen, changes) => {
      const edited = [...chosen];
      for (const [at, text] of changes) edited[at] = `${edited[at]?.split(' ')[0] ?? '#'} ${text}`;
      const outcome = await convert(edited.join('\n'), INCLUDED, root).catch((error) => error);
      if (outcome instanceof Error) expect(outcome).toBeInstanceOf(OperatorError);
      else expect(outcome.broker.listen).toBeTruthy();
    }),
    { seed: 16, numRuns: 150 },
  );
});
