// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is the syntax of the config's placeholders
import { readFileSync, statSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { parseVariables } from '../../src/core/variables.ts';
import { issueCertificate } from '../support/certificates.ts';
import { filledIn, folderBox, SETUP } from './folder-box.ts';

const CONFIG = '/etc/edgebridge/bridge.yaml';
const VARIABLES = '/etc/edgebridge/variables.env';
const [KEY, OTHER_KEY] = ['a', 'b'].map((letter) => `ed25519:${letter.repeat(43)}`);
const FLEET = { hostname: 'shed', fleet_url: 'mqtts://central.example.com', fleet_key: KEY };

function site(settings: Record<string, string>, moreLines = '') {
  const card = folderBox();
  card.write(CONFIG, readFileSync('scripts/package/bridge.yaml'));
  card.write(SETUP, filledIn(settings) + moreLines);
  return {
    ...card,
    config: () => parse(card.read(CONFIG)),
    variables: () => Object.fromEntries(parseVariables(card.read(VARIABLES)).values),
    type: (name: string, value: string) =>
      card.write(
        SETUP,
        card.read(SETUP).replace(new RegExp(`^${name} =.*`, 'm'), () => `${name} = ${value}`),
      ),
  };
}

test('the set-up file alone joins a fleet, and keeps no secret', () => {
  const { box, boot, read, config, variables } = site(
    { ...FLEET, fleet_password: 'pa$1 #1' },
    `fleet_key=${OTHER_KEY}`,
  );
  expect(boot()).toContain('No mistakes');
  expect(config()).toMatchObject({
    remotes: { central: { url: '${FLEET_URL}', password: '${FLEET_PASSWORD}' } },
    fleet: { remote: 'central', name: '${SITE}' },
    broker: { listen: '0.0.0.0:1883' },
  });
  expect(variables()).toEqual({
    SITE: 'shed',
    FLEET_URL: FLEET.fleet_url,
    FLEET_KEY: `${KEY} ${OTHER_KEY}`,
    FLEET_USERNAME: 'shed',
    FLEET_PASSWORD: 'pa$1 #1',
  });
  expect(read(SETUP)).not.toContain('pa$1');
  expect(statSync(box.path(VARIABLES)).mode & 0o777).toBe(0o600);
});

test('what was changed on the box outlives a start, and a new value in the file changes that value alone', () => {
  const { boot, write, read, type, variables } = site({ ...FLEET, fleet_password: 'first', variable: 'ROOM=cellar' });
  boot();
  write(CONFIG, 'broker: {}\nFleet: { remote: mine }');
  write(VARIABLES, read(VARIABLES).replace('first', 'rotated').replace('cellar', 'attic'));
  expect(boot()).toContain('No mistakes');
  type('fleet_name', 'barn');
  boot();
  expect(variables()).toMatchObject({ SITE: 'barn', FLEET_PASSWORD: 'rotated', ROOM: 'attic' });
  expect(read(CONFIG)).toBe('broker: {}\nFleet: { remote: mine }');
});

test('a password and a certificate that were forgotten at first are taken at the next start', () => {
  const { boot, write, read, type, config } = site(FLEET);
  boot();
  expect(config().remotes).toEqual({ central: { url: '${FLEET_URL}' } });
  type('fleet_password', 'late');
  write('/boot/firmware/fleet-ca.crt', '<html>');
  expect(boot()).toContain('fleet-ca.crt must be a certificate');
  const { cert } = issueCertificate({ name: 'an authority' });
  write('/boot/firmware/fleet-ca.crt', `\uFEFF${cert.replaceAll('\n', '\r\n')}`);
  expect(boot()).toContain('No mistakes');
  expect(config().remotes).toEqual({
    central: expect.objectContaining({ password: '${FLEET_PASSWORD}', tls: { ca_cert_file: 'fleet-ca.crt' } }),
  });
  expect(read('/etc/edgebridge/fleet-ca.crt').replaceAll('\r', '')).toBe(cert.trim());
});

test.each([
  [{ fleet_url: 'central.example.com' }, /line \d+: fleet_url was not used: expected a URL/],
  [{ fleet_url: 'mqtt://central.example.com', fleet_password: 'secret' }, /fleet_url .*unencrypted/],
  [{ fleet_key: '' }, /fleet_key was not used: expected a public key/],
  [{ fleet_name: 'a/b' }, /fleet_name was not used/],
  [{ fleet_url: '' }, /fleet_key needs a fleet_url/],
  [{ fleet_password: '(saved on the box)' }, /fleet_password is not on this card/],
])('%j joins nothing, and is reported', (settings, mistake) => {
  const { box, boot, config } = site({ ...FLEET, ...settings });
  expect(boot()).toMatch(mistake);
  expect([config().fleet, box.exists(VARIABLES)]).toEqual([undefined, false]);
});

test('variables are taken as typed, and only their names stay in the file', () => {
  const lines = ['A=x=y  # a note', 'B = “two # words”', '"C=3"', 'D=', 'E=Flat #4'].map(
    (text) => `variable = ${text}\n`,
  );
  const { boot, read, variables } = site({}, lines.join(''));
  expect(boot()).toContain('No mistakes');
  expect(boot()).toContain('No mistakes');
  expect(variables()).toEqual({ A: 'x=y', B: 'two # words', C: '3', D: '', E: 'Flat #4' });
  expect(read(SETUP)).toContain([...'ABCDE'].map((name) => `variable = ${name}=(saved on the box)`).join('\n'));
});

test.each([
  ['cellar', 'must be a name and a value'],
  ['1ST=x', 'does not start with a digit'],
  ['A=1\nvariable = A=2', 'A is given twice'],
])('variable = %j is reported, and stays in the file', (variable, mistake) => {
  const { box, boot, read } = site({ variable });
  expect(boot()).toContain(mistake);
  expect([read(SETUP).includes(variable), box.exists(VARIABLES)]).toEqual([true, false]);
});

test("a link in the gateway's folder does not get it a file of root's", () => {
  const { box, boot, read, write } = site({ variable: 'A=1' });
  write('/data/private', 'SECRET=1');
  symlinkSync(box.path('/data/private'), box.path(VARIABLES));
  expect(boot()).toContain('variables.env is not a plain file');
  expect([read('/data/private'), read(SETUP).includes('A=1')]).toEqual(['SECRET=1', true]);
});
