import { chmodSync, rmSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { build, type Plugin } from 'esbuild';

/** These are loaded by path from where they are installed. The rest are bundled, which saves time and memory at a start. */
const EXTERNAL = ['lmdb', 'amqplib', 'rhea'];

const require = createRequire(import.meta.url);

/**
 * Turns each import of Node's own modules into a `require`. An import reads every export, which loads all
 * that Node meant to load on demand: from Node 22 on, `node:http` brings fetch and TLS with it.
 */
const requireInstead: Plugin = {
  name: 'require-instead',
  setup(bundler) {
    bundler.onResolve({ filter: /^[^.]/ }, ({ path, kind }) => {
      if (!isBuiltin(path)) return undefined;
      return kind === 'require-call' ? { path, external: true } : { path, namespace: 'required', suffix: `?${kind}` };
    });
    bundler.onLoad({ filter: /./, namespace: 'required' }, ({ path, suffix }) => {
      // The bundler drops the names that a static import leaves unused. It cannot for a dynamic one.
      const names = Object.entries(Object.getOwnPropertyDescriptors(require(path)))
        .filter(
          ([name, { enumerable, get }]) => enumerable && name !== 'default' && !(get && suffix.includes('dynamic')),
        )
        .map(([name]) => `export const ${name} = /* @__PURE__ */ (() => all.${name})();`);
      return { contents: `const all = require('${path}'); export default all; ${names.join('')}` };
    });
  },
};

rmSync('dist', { recursive: true, force: true });
const program = build({
  entryPoints: {
    edgebridge: 'src/cli/main.ts',
    'config-reader': 'src/config/reader-main.ts',
  },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  external: EXTERNAL,
  plugins: [requireInstead],
  platform: 'node',
  format: 'esm',
  target: 'node20',
  // Names stay, so that a stack trace can be read.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  banner: { js: "import{createRequire as requireFrom}from'node:module';const require=requireFrom(import.meta.url);" },
  logLevel: 'warning',
});
await Promise.all([program, import('./build-web.ts')]);
chmodSync('dist/edgebridge.js', 0o755);
