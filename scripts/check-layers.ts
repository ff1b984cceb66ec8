// Part of `npm run lint`: imports run one way between the folders of src/. Biome finds the cycles among files.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** A folder imports only from the rows above its own. */
const LAYERS = [
  ['core'],
  ['platform'],
  ['match'],
  ['protocol', 'store', 'http'],
  ['pipeline', 'readings'],
  ['stream', 'broker'],
  ['queue'],
  ['connectors'],
  ['features'],
  ['config'],
  ['app'],
  ['cli', 'web'],
];

/** Within these, a subfolder uses the files that they all share, and not another subfolder. */
const INDEPENDENT_SUBFOLDERS = ['features'];

const RELATIVE_IMPORT = /(?:from |import\(?)['`](\.[^'`]+)['`]/g;

const rowOf = (folder = ''): number => LAYERS.findIndex((row) => row.includes(folder));

function problemWith(importer: string, imported: string): string | undefined {
  const [, from = '', fromPart] = dirname(importer).split('/');
  const [root, to = '', toPart] = dirname(imported).split('/');
  if (root !== 'src') return undefined;
  if (from !== to) return rowOf(to) >= 0 && rowOf(to) < rowOf(from) ? undefined : `${from} may not import from ${to}`;
  const crosses = INDEPENDENT_SUBFOLDERS.includes(from) && fromPart && toPart && fromPart !== toPart;
  return crosses ? `${from}/${fromPart} may not import from ${to}/${toPart}` : undefined;
}

for (const name of readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((file) => /\.tsx?$/.test(file))) {
  const file = join('src', name);
  for (const [, path = ''] of readFileSync(file, 'utf8').matchAll(RELATIVE_IMPORT)) {
    const problem = problemWith(file, join(dirname(file), path));
    if (!problem) continue;
    console.error(`${file}: ${path}: ${problem}; see docs/architecture.md`);
    process.exitCode = 1;
  }
}
