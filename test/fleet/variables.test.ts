// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is the syntax of the config's placeholders
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.ts';
import { parseVariables, withVariables } from '../../src/core/variables.ts';
import { ADMIN_KEY, startGateway } from '../support/gateway.ts';
import { scratchDir } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';

test('any value comes back as it was set, and other lines stay', () => {
  const value = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: fc.constantFrom(...'a #"\'\\\n=$\u2028') }));
  const roundTrip = fc.property(value, value, (first, second) => {
    const text = withVariables(withVariables('# mine\nB=1\nA=old\n', { A: first, C: 'gone' }), {
      D: second,
      C: undefined,
    });
    expect(text).toMatch(/^# mine\nB=1\nA=/);
    expect(parseVariables(text)).toEqual({
      values: new Map(Object.entries({ B: '1', A: first, D: second })),
      problems: [],
    });
  });
  fc.assert(roundTrip, { seed: 22, numRuns: 500 });
});

test('the file is read as people save it, and a line in doubt stops only a config that needs the file', async () => {
  const folder = scratchDir();
  const idWith = async (content: string | Buffer, id = '${SITE:-none}') => {
    writeFileSync(join(folder, 'variables.env'), content);
    const options = { file: join(folder, 'bridge.yaml'), secrets: 'read' } as const;
    return (await loadConfig(`bridge: { id: "${id}" }`, options)).bridge.id;
  };
  for (const content of ['SITE=a#b', '\ufeff SITE = a#b \r\n\r\n', "export SITE='a#b'\r# x\r", 'SITE="a#b"\n'])
    expect(await idWith(content)).toBe('a#b');
  for (const line of ['SITE=a # b', 'SITE: a', 'SITE=“a”', 'SITE="a', 'X=2'])
    await expect(idWith(`X=1\n${line}`)).rejects.toThrow('bridge.id: variables.env:2: ');
  await expect(idWith(Buffer.from('SITE=a', 'utf16le'))).rejects.toThrow('not UTF-8');
  expect(await idWith('nonsense', 'plain')).toBe('plain');
});

test('a variable that is set through the API applies at once, or changes nothing, and no secret is shown', async () => {
  const config = (id: string) => ({
    bridge: { id, log_level: '${LEVEL:-info}' },
    broker: {},
    config_watch: { debounce: '20ms' },
    history: { api_key: '${GRAFANA:-a-default-of-some-length}' },
  });
  const gateway = await startGateway(config('${OUTER}'), { env: { OUTER: 'outer' } });
  const file = join(gateway.directory, 'variables.env');
  const set = async (name: string, value: string) =>
    (await gateway.admin(`/variables/${name}`, { method: 'PUT', json: { value } })).status;

  gateway.writeConfig(config('${SITE}'));
  await gateway.waitForLog('config refused');
  expect([await set('OUTER', 'x'), await set('1st', 'x'), await set('SITE', 'shed')]).toEqual([409, 400, 200]);
  await waitFor(async () => (await gateway.adminJson('/status')).id === 'shed');
  expect([await set('GRAFANA', 'not-to-be-shown-again'), await set('SPARE', 'nor-this')]).toEqual([200, 200]);
  const saved = readFileSync(file, 'utf8');
  expect([await set('LEVEL', 'loud'), (await gateway.admin('/variables/SITE', { method: 'DELETE' })).status]).toEqual([
    422, 422,
  ]);
  expect([readFileSync(file, 'utf8'), statSync(file).mode & 0o777]).toEqual([saved, 0o600]);
  const version = expect.stringMatching(/^[0-9a-f]{16}$/);
  expect((await gateway.adminJson('/variables')).variables).toEqual([
    { name: 'GRAFANA', source: 'file', used: true, version },
    { name: 'LEVEL', source: 'default', used: true, version: 'unset' },
    { name: 'SITE', source: 'file', used: true, value: 'shed', version },
    { name: 'SPARE', source: 'file', used: false, version },
  ]);
  const series = await fetch(`${gateway.url}/api/v1/series`, { headers: { 'x-api-key': 'not-to-be-shown-again' } });
  expect([series.status, (await gateway.adminJson('/status')).health.status]).toEqual([200, 'ok']);

  const backup = gunzipSync(await (await gateway.admin('/backup?history=false')).arrayBuffer());
  const { files } = JSON.parse(backup.toString('utf8', 0, backup.indexOf('\n')));
  expect(atob(files['variables.env'])).toBe(saved);
});

test('a change is refused if the variable is no longer as seen, and one that changes the admin key is warned of', async () => {
  const gateway = await startGateway({ http: { admin_api_key: `\${KEY:-${ADMIN_KEY}}` } });
  gateway.adminKey = ADMIN_KEY;
  const change = async (version: string, value?: string) => {
    const request = value === undefined ? { method: 'DELETE' } : { method: 'PUT', json: { value } };
    return (await gateway.admin(`/variables/SITE?version=${version}`, request)).status;
  };
  const version = async () => (await gateway.adminJson('/variables')).variables.at(-1).version;
  expect([await change('unset', 'a'), await change('unset', 'b')]).toEqual([200, 409]);
  const seen = await version();
  expect([await change(seen, 'c'), await change(seen, 'd'), await change(seen)]).toEqual([200, 409, 409]);
  expect(await change(await version())).toBe(200);

  const validate = async (name: string, value: string) =>
    (await gateway.admin(`/variables/${name}/validate`, { json: { value } })).json();
  expect(await validate('SITE', 'a')).toEqual({ warnings: [] });
  expect(await validate('KEY', 'short')).toEqual({ error: expect.stringContaining('admin_api_key') });
  expect(await validate('KEY', 'another-key-altogether')).toEqual({
    warnings: [expect.stringContaining('the admin key changes')],
  });
  expect((await gateway.adminJson('/variables')).variables).toMatchObject([{ name: 'KEY', source: 'default' }]);
});
