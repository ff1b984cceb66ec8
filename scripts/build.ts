import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';
import packageJson from '../package.json' with { type: 'json' };

/** Hundreds of small files, mostly unused, at every start. Bundling them saves time and about 10 MB of memory. */
const BUNDLED = ['zod', 'yaml', 'commander', 'fastest-levenshtein'];

rmSync('dist', { recursive: true, force: true });
const program = build({
  entryPoints: { edgebridge: 'src/cli/main.ts', 'store-probe': 'src/store/probe-main.ts' },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  external: Object.keys(packageJson.dependencies).filter((name) => !BUNDLED.includes(name)),
  // The same parser without its debugging switches, which read the environment for every token.
  alias: { yaml: './node_modules/yaml/browser/index.js' },
  platform: 'node',
  format: 'esm',
  target: 'node20',
  // Names stay, so that a stack trace can be read.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  // The bundled CommonJS packages require Node's own modules.
  banner: { js: "import{createRequire as requireFrom}from'node:module';const require=requireFrom(import.meta.url);" },
  logLevel: 'warning',
});
await Promise.all([program, import('./build-web.ts')]);
chmodSync('dist/edgebridge.js', 0o755);
