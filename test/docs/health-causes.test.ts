import { expect, test } from 'vitest';
import { filesIn, read } from './pages.ts';

/** Causes are yielded by generators, each with its code written in place or in a table of codes. */
function causesIn(source: string) {
  if (!/Generator<HealthCause>|\bhealth\(\) \{|\bhealth: /.test(source)) return [];
  const tables = source.match(/_CODES = \{[^}]*\}/g) ?? [];
  const codes = [
    ...source.matchAll(/\bcode: '(?!custom')([a-z_]+)'/g),
    ...tables.flatMap((table) => [...table.matchAll(/: '([a-z_]+)'/g)]),
  ];
  return codes.map(([, code]) => code);
}

test('troubleshooting.md lists every health cause, and no other', () => {
  const inCode = new Set(filesIn('src', /\.ts$/).flatMap((file) => causesIn(read(file))));
  const [, table] = read('docs/troubleshooting.md').split('\n## Health causes\n');
  const onPage = [...table.matchAll(/^\| `(\w+)` \|/gm)].map(([, code]) => code);
  expect(onPage).toContain('link_down');
  expect(onPage.sort()).toEqual([...inCode].sort());
});
