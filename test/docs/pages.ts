import { readdirSync, readFileSync } from 'node:fs';

const FENCE = /^( *)```(\w*)\n([\s\S]*?)^ *```$/gm;

export const filesIn = (folder: string, ending: RegExp) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => ending.test(name))
    .map((name) => `${folder}/${name}`);

export const PAGES = ['README.md', 'CHANGELOG.md', ...filesIn('docs', /\.md$/)];

export const read = (path: string) => readFileSync(path, 'utf8');

export const prose = (page: string) => read(page).replace(FENCE, '');

export function codeBlocks(page: string, language: string) {
  const text = read(page);
  return [...text.matchAll(FENCE)]
    .filter((block) => block[2] === language)
    .map(({ 1: indent, 3: code, index }) => ({
      place: `${page}:${text.slice(0, index).split('\n').length}`,
      code: code.replace(new RegExp(`^${indent}`, 'gm'), ''),
    }));
}
