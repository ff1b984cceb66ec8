import { type ChildProcess, fork } from 'node:child_process';
import { createRequire } from 'node:module';
import { describeError, OperatorError } from '../core/errors.ts';
import { SerialQueue } from '../core/serial-queue.ts';
import { ignore } from '../core/waiting.ts';
import { ConfigError, type Problem } from './problems.ts';
import type { Tasks } from './reader-tasks.ts';

/** Edits come in bursts, and a start takes a Pi about a second. */
const LINGER_MS = 5000;
/** 10,000 rules fit in 170. A file of nothing but commas would take a small box's whole memory. */
const MAX_HEAP_MB = 224;
const OUT_OF_MEMORY: ReaderAnswer = {
  error: `the config has too many values: reading it takes more than ${MAX_HEAP_MB} MB of memory`,
  exitCode: 2,
};

type Result<Name extends keyof Tasks> = Awaited<ReturnType<Tasks[Name]>>;
export type ReaderQuestion = { task: keyof Tasks; args: unknown[] };
export type ReaderAnswer = { value: unknown } | { problems: readonly Problem[] } | { error: string; exitCode: 1 | 2 };

/**
 * Reads configs in a child process, one at a time. Streams keep flowing meanwhile, and the parser, the schemas and all
 * their garbage leave memory with it.
 */
export class ReaderProcess {
  #child: ChildProcess | undefined;
  readonly #queue = new SerialQueue();
  #linger: NodeJS.Timeout | undefined;

  async run<Name extends keyof Tasks>(task: Name, ...args: Parameters<Tasks[Name]>): Promise<Result<Name>> {
    const asked = this.#queue.run(() => this.#exchange({ task, args }));
    const answer = await asked.catch((error: unknown) => {
      throw new OperatorError(`cannot run the process that reads the config: ${describeError(error)}`);
    });
    if ('problems' in answer) throw new ConfigError(answer.problems);
    if ('error' in answer) throw new OperatorError(answer.error, answer);
    return answer.value as Result<Name>;
  }

  /** Starts the process ahead of a question. Whatever fails here fails that question too. */
  warmUp(): void {
    this.run('secretSpans', '').catch(ignore);
  }

  /** Ends the process once it has answered. The next question starts another. */
  dismiss(): void {
    void this.#queue.run(() => {
      if (this.#child?.connected) this.#child.disconnect();
    });
  }

  async #exchange(question: ReaderQuestion): Promise<ReaderAnswer> {
    clearTimeout(this.#linger);
    const child = this.#child?.connected ? this.#child : this.#start();
    child.ref();
    try {
      return await new Promise((resolve, reject) => {
        child.once('message', resolve).once('error', reject);
        child.once('exit', (code, signal) =>
          signal === 'SIGABRT' ? resolve(OUT_OF_MEMORY) : reject(new Error(`it ended with ${signal ?? code}`)),
        );
        child.send?.(question, ignore);
      });
    } finally {
      // With no listener and no reference, it does not keep a command from ending.
      child.removeAllListeners('message').removeAllListeners('exit').removeAllListeners('error').on('error', ignore);
      child.unref();
      child.channel?.unref();
      this.#linger = setTimeout(() => this.dismiss(), LINGER_MS).unref();
    }
  }

  #start(): ChildProcess {
    this.#child = fork(createRequire(import.meta.url).resolve('#config-reader'), {
      execArgv: [`--max-old-space-size=${MAX_HEAP_MB}`],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      // Out of reach of a terminal's Ctrl-C.
      detached: true,
    });
    return this.#child;
  }
}
