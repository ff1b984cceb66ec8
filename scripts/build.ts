import { chmodSync, readFileSync, rmSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { build, type Plugin } from 'esbuild';

/** These are loaded by path from where they are installed. The rest are bundled, which saves time and memory at a start. */
const EXTERNAL = ['amqplib', 'rhea'];

const require = createRequire(import.meta.url);

/**
 * Turns each import of Node's own modules into a `require`. An import reads every export, which loads all
 * that Node meant to load on demand: with `node:http` come fetch, HTTP/2 and TLS.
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

/** lmdb finds its native binary from where its own files lie, so the bundled copy is told where they are installed. */
const lmdbInPlace: Plugin = {
  name: 'lmdb-in-place',
  setup(bundler) {
    bundler.onLoad({ filter: /node_modules.lmdb.[\w-]+\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replaceAll('import.meta.url', "import.meta.resolve('lmdb')"),
    }));
  },
};

/** Libraries load these for what the gateway never asks of them: encoded values, sessions in memory, log workers. */
const leaveOut: Plugin = {
  name: 'leave-out',
  setup(bundler) {
    const filter = /^(msgpackr|aedes-persistence|thread-stream)$/;
    bundler.onResolve({ filter }, ({ path }) => ({ path, namespace: 'left-out' }));
    bundler.onLoad({ filter, namespace: 'left-out' }, () => ({ contents: 'module.exports = {};' }));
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
  alias: {
    // The same parser without its debugging switches, which read the environment for every token.
    yaml: './node_modules/yaml/browser/index.js',
    // A copy of Node's streams, for browsers.
    'readable-stream': 'node:stream',
  },
  plugins: [requireInstead, lmdbInPlace, leaveOut],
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
