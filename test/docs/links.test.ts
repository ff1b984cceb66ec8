import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { filesIn, PAGES, prose, read } from './pages.ts';

/** As GitHub names them: a repeated heading gets -1, -2 and so on. */
function anchors(page: string) {
  const seen = new Map();
  return [...prose(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) => {
    const slug = heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-');
    const repeats = seen.get(slug) ?? 0;
    seen.set(slug, repeats + 1);
    return repeats ? `${slug}-${repeats}` : slug;
  });
}

function links(page: string) {
  const text = prose(page).replace(/`[^`\n]*`/g, '');
  return [...text.matchAll(/\]\((?!https?:)([^)#]*)(#[^)]*)?\)/g)].map(
    ([, path, anchor = '']) => (path ? join(dirname(page), path) : page) + anchor,
  );
}

function isBroken(link: string) {
  const [path, anchor] = link.split('#');
  return !existsSync(path) || (anchor !== undefined && !anchors(path).includes(anchor));
}

test.each(PAGES)('every link and anchor in %s resolves', (page) => {
  expect(links(page).filter(isBroken)).toEqual([]);
});

test('every page that the program, a config or an example names exists', () => {
  const files = ['bridge.yaml', ...filesIn('examples', /\.\w+$/), ...filesIn('src', /\.tsx?$/)];
  const named = files.flatMap((file) => read(file).match(/\bdocs\/[\w/-]+\.md(#[\w-]+)?/g) ?? []);
  expect(named).toContain('docs/flows.md');
  expect(named.filter(isBroken)).toEqual([]);
});

test('every page can be reached from the README', () => {
  const reached = new Set(['README.md']);
  for (const page of reached) {
    for (const [path] of links(page).map((link) => link.split('#'))) if (PAGES.includes(path)) reached.add(path);
  }
  expect(PAGES.filter((page) => !reached.has(page))).toEqual([]);
});

test('a missing file or heading is noticed', () => {
  const tried = ['docs/flows.md#remotes', 'docs/flows.md#remote', 'docs/flow.md'];
  expect(tried.map(isBroken)).toEqual([false, true, true]);
});
