import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';

const OUT = 'dist/web';

const types = promisify(execFile)('node_modules/.bin/tsc', [
  ...['-p', 'src/web/client', '--noEmit', 'false', '--noCheck'],
  ...['--declaration', '--emitDeclarationOnly', '--outDir', 'dist/types'],
]);

export const { outputFiles, metafile } = await build({
  entryPoints: {
    client: 'src/web/client/index.ts',
    app: 'src/web/console/main.tsx',
    index: 'src/web/console/index.html',
    icon: 'src/web/console/icon.svg',
  },
  loader: { '.html': 'copy', '.svg': 'copy' },
  outdir: OUT,
  write: false,
  bundle: true,
  minify: true,
  format: 'esm',
  // Wall tablets are often old ones.
  target: ['chrome108', 'firefox110', 'safari16'],
  metafile: true,
  logLevel: 'warning',
});

mkdirSync(OUT, { recursive: true });
for (const { path, contents } of outputFiles) {
  writeFileSync(path, contents);
  writeFileSync(`${path}.gz`, gzipSync(contents, { level: 9 }));
}
await types;
