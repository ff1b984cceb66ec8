import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const read = (file) => readFileSync(file, 'utf8');
const { dependencies, devDependencies, bundleDependencies } = JSON.parse(read('package.json'));

/** The bundler numbers a `require` that the source made for itself. */
const LOAD = /(?:\brequire(?:\$\d+)?|\.resolve|\bimport)\("((?:@[\w.-]+\/)?[\w.-]+)[^"\s]*"/g;

test('the dependencies are exactly the packages that the built program loads', () => {
  const files = readdirSync('dist').filter((file) => file.endsWith('.cjs'));
  const loaded = new Set(files.flatMap((file) => [...read(`dist/${file}`).matchAll(LOAD)].map(([, name]) => name)));
  // The other names are Node's modules, and extras that a bundled library can do without.
  const ours = Object.keys({ ...dependencies, ...devDependencies }).filter((name) => loaded.has(name));
  expect(ours).toEqual(Object.keys(dependencies));
});

test('one dependency is packed along, which scripts/prepare.sh relies on, and it brings no others', () => {
  expect(bundleDependencies).toHaveLength(1);
  expect(JSON.parse(read(`node_modules/${bundleDependencies[0]}/package.json`)).dependencies ?? {}).toEqual({});
});

test('the notices hold the licence of each library in the program, in the pages and in a binary, and of no tool', () => {
  const notices = read('dist/THIRD-PARTY-NOTICES.txt');
  for (const name of ['aedes', 'mqtt', 'pino', 'yaml', 'preact', 'uplot', '@trufflesuite/uws-js-unofficial']) {
    const folder = `node_modules/${name}`;
    const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
    const { version } = JSON.parse(read(`${folder}/package.json`));
    expect(notices).toContain(`==== ${name} ${version}\n\n${read(`${folder}/${licence}`).trim()}`);
  }
  expect(notices).not.toMatch(/^==== (vitest|esbuild|rolldown|typescript) /m);
});

test('uWebSockets.js is shipped for Node 20 on 64-bit Linux, and for the machine that built it', () => {
  const machines = new Set(['linux_arm64', 'linux_x64', `${process.platform}_${process.arch}`]);
  expect(readdirSync('dist/uws').sort()).toEqual([...machines].map((machine) => `uws_${machine}_115.node`).sort());
});
