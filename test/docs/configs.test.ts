import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { problems } from '../config/loading.ts';
import { codeBlocks, PAGES } from './pages.ts';

/** The settings of a device or of another program. */
const FOREIGN = /^mqtt:/m;

const blocks = PAGES.flatMap((page) => codeBlocks(page, 'yaml')).filter(({ code }) => !FOREIGN.test(code));

/** A part of a config is checked in the smallest file that can hold it. */
function asConfig(code: string) {
  const value = parse(code);
  const flow = (keys: object) =>
    JSON.stringify({ broker: {}, flows: [{ from: 'a/+/#', to: { stream: '/s' }, ...keys }] });
  if (Array.isArray(value))
    return value[0].from ? JSON.stringify({ broker: {}, flows: value }) : flow({ steps: value });
  if (value.to) return flow(value);
  if (!value.remotes && code.includes('remote: central')) code += 'remotes: { central: mqtt://central.lan }\n';
  return value.broker ? code : `${code}broker: {}\n`;
}

test('the configs of the manual are found', () => {
  expect(blocks.length).toBeGreaterThan(40);
  expect(blocks[0].place).toMatch(/^README\.md:/);
});

test.each(blocks)('the config at $place passes check', async ({ code }) => {
  expect(await problems(asConfig(code), { secrets: 'skip' })).toEqual([]);
});
