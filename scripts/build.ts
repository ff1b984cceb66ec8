import { chmodSync, cpSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { build, type Plugin } from 'esbuild';
import { thirdPartyNotices } from './notices.ts';

/** These are loaded by path from where they are installed. The rest are bundled, which saves time and memory at a start. */
const EXTERNAL = ['lmdb', 'amqplib', 'rhea'];

/** That package has 18 binaries, of 94 MB. Of its Node versions only 20, whose ABI is 115, can run the gateway. */
const UWS_FOLDER = 'node_modules/@trufflesuite/uws-js-unofficial/binaries';
const UWS_BINARIES = ['linux_arm64', 'linux_x64', `${process.platform}_${process.arch}`]
  .map((machine) => `uws_${machine}_115.node`)
  .filter((binary) => existsSync(`${UWS_FOLDER}/${binary}`));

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
  metafile: true,
  logLevel: 'warning',
});
const [{ metafile }, web] = await Promise.all([program, import('./build-web.ts')]);
chmodSync('dist/edgebridge.js', 0o755);
for (const binary of UWS_BINARIES) cpSync(`${UWS_FOLDER}/${binary}`, `dist/uws/${binary}`);

const outputs = [metafile, web.metafile].flatMap((bundle) => Object.values(bundle.outputs));
const bundled = outputs.flatMap(({ inputs }) => Object.keys(inputs));
writeFileSync('dist/THIRD-PARTY-NOTICES.txt', thirdPartyNotices([...bundled, UWS_FOLDER]));
