import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { cleanUp } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';

/** A path in the folder that run.sh has installed the programs in. */
export function installed(path: string) {
  if (!process.env.RECIPE_PROGRAMS) throw new Error('run these tests with `npm run test:recipes`');
  return join(process.env.RECIPE_PROGRAMS, path);
}

/** Runs a program until the test ends. */
export function launch([program, ...args]: string[], { cwd = '.', env = {} } = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, PYTHONUNBUFFERED: '1', ...env } });
  cleanUp(() => child.kill('SIGKILL'));
  const chunks = [];
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => chunks.push(chunk));
  const output = () => Buffer.concat(chunks).toString();
  return {
    type: (line: string) => child.stdin.write(`${line}\n`),
    async prints(text: string) {
      await waitFor(() => output().includes(text) || child.exitCode !== null, text, 150_000).catch(() => {});
      if (!output().includes(text)) throw new Error(`${program} did not print "${text}":\n${output().slice(-4000)}`);
    },
  };
}
