import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, test } from 'vitest';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { openStream } from '../../support/sse.ts';

const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, encoding: 'utf8', stdio: 'pipe' });

/** A repository of the files in this checkout, with nothing built. */
function freshRepository() {
  const repository = scratchDir();
  const files = run('.', 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard').split('\0');
  for (const file of files.filter(existsSync)) cpSync(file, join(repository, file));
  run(repository, 'git', 'init', '--quiet');
  run(repository, 'git', 'add', '.');
  run(repository, 'git', '-c', 'user.name=test', '-c', 'user.email=test@localhost', 'commit', '--quiet', '-m', 'test');
  return repository;
}

/** Installs the packed checkout into a project, where the browser client can be imported too. */
function installTarball(cwd) {
  const repository = freshRepository();
  run(repository, 'npm', 'ci', '--prefer-offline', '--ignore-scripts', '--no-audit');
  const tarball = join(repository, run(repository, 'npm', 'pack', '--silent').trim().split('\n').at(-1));
  writeFileSync(join(cwd, 'package.json'), '{}');
  run(cwd, 'npm', 'install', '--prefer-offline', '--no-audit', tarball);
  expect(
    run(cwd, 'node', '-e', "import('edgebridge/client').then((client) => console.log(Object.keys(client).length > 0))"),
  ).toBe('true\n');
  return { command: 'node_modules/.bin/edgebridge', home: join(cwd, 'node_modules/edgebridge') };
}

function installGitUrlGlobally(cwd) {
  const args = ['install', '-g', '--prefer-offline', '--no-audit', `git+file://${freshRepository()}`];
  const env = { ...process.env, npm_config_prefix: cwd };
  const { status, stderr } = spawnSync('npm', args, { cwd, env, encoding: 'utf8' });
  expect(status, stderr).toBe(0);
  // npm only warns when it could not write a file.
  expect(stderr).not.toMatch(/TAR_ENTRY_ERROR|ENOENT/);
  expect(readdirSync(join(cwd, 'lib/node_modules'))).toEqual(['edgebridge']);
  return { command: 'bin/edgebridge', home: join(cwd, 'lib/node_modules/edgebridge') };
}

test.each([
  ['from a tarball', installTarball],
  ['from a git URL with -g', installGitUrlGlobally],
])('installed %s, it carries a reading from mosquitto_pub to a stream', async (_, install) => {
  const cwd = scratchDir();
  const { command, home } = install(cwd);
  const { dependencies } = JSON.parse(readFileSync(join(home, 'package.json'), 'utf8'));
  run(home, 'node', '-e', `${JSON.stringify(Object.keys(dependencies))}.forEach(require)`);
  // With -g, npm 10 adds 24 MB of lmdb's binaries for other platforms to any package that has `bundleDependencies`.
  expect(Number.parseInt(run(cwd, 'du', '-sm', '.'), 10)).toBeLessThan(80);
  const shipped = readFileSync(join(home, 'bridge.yaml'), 'utf8');
  writeFileSync(join(cwd, 'bridge.yaml'), shipped.replace(/:(8080|8081|1883)/g, ':0'));

  const gateway = spawn(command, { cwd, stdio: ['ignore', 'pipe', 'inherit'] });
  cleanUp(() => gateway.kill('SIGKILL'));
  const ready = await new Promise((resolve, reject) => {
    gateway.once('exit', (code) => reject(new Error(`it exited with ${code}`)));
    createInterface(gateway.stdout).on('line', (line) => JSON.parse(line).msg === 'ready' && resolve(JSON.parse(line)));
  });
  const stream = await openStream(`http://${ready.http}/events/temperature`);
  run(
    cwd,
    'mosquitto_pub',
    '-h',
    '127.0.0.1',
    '-p',
    ready.mqtt.split(':')[1],
    '-q',
    '1',
    '-t',
    'sensors/temperature/shed',
    '-m',
    '18.5',
  );
  expect(await stream.waitForMessages(1)).toMatchObject([{ subject: 'sensors/temperature/shed', payload: 18.5 }]);
  expect(await (await fetch(`http://${ready.http}/`)).text()).toContain('<title>');
  const binary = `dist/uws/uws_linux_${process.arch}_115.node`;
  expect(readFileSync(`/proc/${gateway.pid}/maps`, 'utf8').includes(binary)).toBe(process.versions.modules === '115');
});

test('on 32-bit ARM, npm refuses the package and changes nothing', () => {
  const [cwd, folder] = [scratchDir(), scratchDir()];
  cpSync('package.json', join(folder, 'package/package.json'));
  run(folder, 'tar', '-czf', 'edgebridge.tgz', 'package');
  writeFileSync(join(folder, 'arm.cjs'), "Object.defineProperty(process, 'arch', { value: 'arm' });");
  writeFileSync(join(cwd, 'package.json'), '{}');
  const env = { ...process.env, NODE_OPTIONS: `--require ${join(folder, 'arm.cjs')}` };
  const { stderr } = spawnSync('npm', ['install', '--prefer-offline', join(folder, 'edgebridge.tgz')], { cwd, env });
  expect(String(stderr)).toMatch(/Unsupported platform for edgebridge.*arm64/);
  expect([readdirSync(cwd), readFileSync(join(cwd, 'package.json'), 'utf8')]).toEqual([['package.json'], '{}']);
});
