import { chmodSync, cpSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'rolldown';
import { thirdPartyNotices } from './notices.ts';

/** These are loaded by path from where they are installed. The rest are bundled, which saves time and memory at a start. */
const EXTERNAL = ['lmdb', 'amqplib', 'rhea'];

/** That package has 18 binaries, of 94 MB. Of its Node versions only 20, whose ABI is 115, can run the gateway. */
const UWS_FOLDER = 'node_modules/@trufflesuite/uws-js-unofficial/binaries';
const UWS_BINARIES = ['linux_arm64', 'linux_x64', `${process.platform}_${process.arch}`]
  .map((machine) => `uws_${machine}_115.node`)
  .filter((binary) => existsSync(`${UWS_FOLDER}/${binary}`));

rmSync('dist', { recursive: true, force: true });
// In CommonJS, V8 takes a file's functions and constants as fixed, and compiles them into the code that uses them.
// Node also loads only as much of its own modules as is used, where an import would read every export.
const program = build({
  input: { main: 'src/cli/main.ts', 'config-reader': 'src/config/reader-main.ts' },
  external: EXTERNAL,
  platform: 'node',
  transform: {
    target: 'node20',
    // These globals are getters, which each use would call.
    inject: { Buffer: ['node:buffer', 'Buffer'], performance: ['node:perf_hooks', 'performance'] },
  },
  output: {
    dir: 'dist',
    format: 'cjs',
    entryFileNames: '[name].cjs',
    chunkFileNames: '[name]-[hash].cjs',
    strict: true,
    // Files whose exports share one-letter names make V8 look each one up by hashing, at every call.
    minifyInternalExports: false,
    dynamicImportInCjs: false,
    externalLiveBindings: false,
    comments: false,
    // Names and lines stay, so that a stack trace can be read.
    minify: { compress: false, mangle: false, codegen: { removeWhitespace: false, asciiOnly: true } },
  },
});
const launcher = build({ input: 'src/cli/launcher.ts', platform: 'node', output: { file: 'dist/edgebridge.js' } });
const [{ output }, web] = await Promise.all([program, import('./build-web.ts'), launcher]);
chmodSync('dist/edgebridge.js', 0o755);
for (const binary of UWS_BINARIES) cpSync(`${UWS_FOLDER}/${binary}`, `dist/uws/${binary}`);

const bundled = [
  ...output.flatMap((file) => (file.type === 'chunk' ? file.moduleIds : [])),
  ...Object.values(web.metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs)),
];
writeFileSync('dist/THIRD-PARTY-NOTICES.txt', thirdPartyNotices([...bundled, UWS_FOLDER]));
