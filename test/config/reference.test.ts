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

/** steps.md and patterns.md have the keys below these. */
const DESCRIBED_ELSEWHERE = ['steps', 'match'];

function keysIn(schema, found = new Set<string>()) {
  for (const [name, below] of Object.entries(schema.properties ?? {})) {
    found.add(name);
    if (!DESCRIBED_ELSEWHERE.includes(name)) keysIn(below, found);
  }
  for (const below of [schema.items, schema.additionalProperties, ...(schema.anyOf ?? [])])
    if (below) keysIn(below, found);
  return found;
}

test('every key that a file may have is named in the manual', () => {
  const pages =
    docs['docs/reference.md'] +
    docs['docs/gobridge.md'] +
    ['flows', 'webhooks'].map((page) => readFileSync(`docs/${page}.md`, 'utf8'));
  const keys = [...keysIn(JSON.parse(docs['docs/bridge.schema.json']))];
  expect(keys).toContain('max_packet_size');
  expect(keys.filter((key) => !new RegExp(`[\`.{ ]${key}[\`.:,[]|## ${key}\\b`).test(pages))).toEqual([]);
});

test('the reference gives the keys of a section that is a list, and the defaults of flows', () => {
  expect(docs['docs/reference.md']).toContain('| `silent_for` |');
  expect(docs['docs/reference.md']).toMatch(/^\| `metadata` \|.*\| `lean`; in the lists `full` \|/m);
  expect(docs['docs/reference.md']).toMatch(/^\| `method` \|.*\| `POST` \| A GET/m);
});
