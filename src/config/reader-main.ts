// The program that reads configs for a gateway; see reader-process.ts.
import { describeError, OperatorError } from '../core/errors.ts';
import { ConfigError } from './problems.ts';
import type { ReaderAnswer, ReaderQuestion } from './reader-process.ts';
import { TASKS } from './reader-tasks.ts';

async function answer({ task, args }: ReaderQuestion): Promise<ReaderAnswer> {
  try {
    return { value: await Reflect.apply(TASKS[task], undefined, args) };
  } catch (error) {
    if (error instanceof ConfigError) return { problems: error.problems };
    if (error instanceof OperatorError) return { error: error.message, exitCode: error.exitCode };
    return { error: `cannot read the config: ${describeError(error)}`, exitCode: 1 };
  }
}

// Signals to every process of the service are meant for the gateway. This program ends when the channel closes.
for (const signal of ['SIGHUP', 'SIGINT', 'SIGTERM']) process.on(signal, () => {});
process.on('message', async (question: ReaderQuestion) => process.send?.(await answer(question)));
