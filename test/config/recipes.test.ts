import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { runCli } from '../support/gateway.ts';
import { CONFIG_MARK, codeBlocks, firstConfigWith } from '../support/recipe.ts';
import { scratchDir } from '../support/scratch.ts';

const recipes = readdirSync('docs/recipes').flatMap((file) => (file === 'README.md' ? [] : file.replace('.md', '')));

test('every recipe is in the index, says what was tested, and has a test', () => {
  const index = readFileSync('docs/recipes/README.md', 'utf8');
  const tests = ['test/recipes', 'test/system/recipes']
    .flatMap((folder) => readdirSync(folder).map((file) => join(folder, file)))
    .filter((file) => file.endsWith('.test.ts'))
    .map((file) => readFileSync(file, 'utf8'))
    .join();
  for (const recipe of recipes) {
    expect(index).toContain(`(${recipe}.md)`);
    expect(readFileSync(`docs/recipes/${recipe}.md`, 'utf8'), recipe).toContain('## What was tested');
    expect(tests).toMatch(new RegExp(`recipeTest\\(\\s*'${recipe}'`));
  }
});

// The other recipes run in the system tests.
test('the configs of the recipes that need large programs pass the check', async () => {
  const blocks = ['esphome', 'home-assistant', 'node-red', 'sparkplug', 'zigbee2mqtt'].flatMap(codeBlocks);
  const additions = blocks.filter((block) => block.startsWith(CONFIG_MARK)).map((block) => parse(block));
  expect(additions.length).toBeGreaterThanOrEqual(5);
  const file = join(scratchDir(), 'bridge.yaml');
  writeFileSync(file, stringify(firstConfigWith(...additions)));
  expect(await runCli(['check', file])).toMatchObject({ code: 0, stderr: '' });
});
