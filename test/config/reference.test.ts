import { readdirSync, readFileSync } from 'node:fs';
import Ajv from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { generatedDocs } from '../../scripts/config-reference.ts';
import { loadConfig } from '../../src/config/load.ts';

const docs = generatedDocs();
const validate = new Ajv({ strict: false, validateFormats: false }).compile(
  JSON.parse(docs['docs/bridge.schema.json']),
);
const examples = readdirSync('examples', { recursive: true }).filter((name) => name.endsWith('.yaml'));

test.each(Object.keys(docs))('%s is up to date (npm run docs)', (path) => {
  expect(readFileSync(path, 'utf8') === docs[path]).toBe(true);
});

test.each(['bridge.yaml', ...examples.map((name) => `examples/${name}`)])(
  '%s passes check and the editor schema',
  async (file) => {
    const text = readFileSync(file, 'utf8');
    expect((await loadConfig(text, { file, secrets: 'skip' })).bridge.id).toBeTruthy();
    expect(validate(parse(text, { merge: true })) || validate.errors).toBe(true);
  },
);

test('the editor schema flags an unknown key and a bad value', () => {
  expect(validate({ http: { lissen: ':80' } })).toBe(false);
  expect(validate({ bridge: { drain_timeout: '30' } })).toBe(false);
});
