import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { button, confirm, MARKUP, openConsole } from './console.ts';

test('Fleet lists sites with trouble first, and Config sets a variable', async () => {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: this is the syntax of the config's placeholders
  const { gateway, page, publish } = await openConsole('fleet', { bridge: { id: '${SITE:-centre}' }, broker: {} });
  await page.getByText('No site has reported yet').waitFor();
  const well = { online: true, version: '1.0.0', config: 'ab12'.repeat(16), health: 'ok', causes: [], backlog: 0 };
  const last_update = { id: 'x', sequence: 1, state: 'rolled_back', cause: MARKUP };
  const said = {
    'attic/status': well,
    'barn/report': { ...well, version: '0.9.0', backlog: 1200 },
    'barn/status': { online: false },
    'mill/status': { ...well, health: 'degraded', causes: ['link_down'], last_update },
  };
  await Promise.all(
    Object.entries(said).map(([leaf, status]) => publish(`fleet/${leaf}`, JSON.stringify(status), true)),
  );
  await page.reload();
  await page.getByText('2 of 3 sites online').waitFor();
  await page.getByRole('link', { name: 'Fleet' }).waitFor();
  const rows = () => page.locator('tbody tr').allInnerTexts();
  expect(await rows()).toEqual([
    expect.stringMatching(/^barn\s+Offline\s+0\.9\.0\s+ab12ab12ab12\s+1,200\s+.* ago/),
    expect.stringMatching(/^mill\s+Degraded.*Link down\s+Push rolled back: <img/s),
    expect.stringMatching(/^attic\s+Healthy/),
  ]);
  await page.getByLabel('Find a site').fill('0.9');
  await expect.poll(rows).toHaveLength(1);

  await page.getByRole('link', { name: 'Config' }).click();
  await button(page, 'Variables').click();
  await button(page, 'Set SITE').click();
  await page.getByLabel('Value').fill('two words');
  await button(page, 'Save and apply').click();
  await page.getByText(/an id has 1 to 128 characters/).waitFor();
  await page.getByLabel('Value').fill('north');
  await confirm(page, 'Save and apply');
  await page.getByRole('cell', { name: 'north' }).waitFor();
  expect(readFileSync(join(gateway.directory, 'variables.env'), 'utf8')).toBe('SITE=north\n');
  await button(page, 'Remove SITE').click();
  await confirm(page, 'Remove');
  await page.getByText(/^Not set/).waitFor();
});
