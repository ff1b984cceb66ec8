import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import type { Command } from 'commander';
import { starterConfig } from '../config/starter.ts';
import { describeError, OperatorError } from '../core/errors.ts';

export function register(program: Command): void {
  program
    .command('init')
    .description('write a commented starter config')
    .argument('[file]', 'where to write it; - is standard output', 'bridge.yaml')
    .option('--lan', 'listen on every address, not only on this machine')
    .action(async (file: string, { lan }: { lan?: boolean }) => {
      const text = starterConfig(lan ? '0.0.0.0' : '127.0.0.1', lan && randomBytes(16).toString('hex'));
      if (file === '-') return void process.stdout.write(text);
      await writeFile(file, text, { flag: 'wx', mode: 0o640 }).catch((error: NodeJS.ErrnoException) => {
        const cause = error.code === 'EEXIST' ? 'it exists already; name another file' : describeError(error);
        throw new OperatorError(`cannot write ${file}: ${cause}`, { exitCode: 2 });
      });
      console.log(`Wrote ${file}. Start the gateway with: edgebridge run --config ${file}`);
    });
}
