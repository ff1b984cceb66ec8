import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { describeError, OperatorError } from '../core/errors.ts';
import { AdminClient, type GatewayOptions, withGatewayOptions } from './admin-client.ts';

const RESTART_PATH = '/api/v1/admin/restart';
/** A stop may drain for a while, and a start may have a large store to check. */
const RETURN_TIMEOUT_MS = 300_000;
const RETRY_MS = 250;

/** Asks until there is an answer. It finds the gateway anew each time, since its port and key may have changed. */
export async function afterRestart<Answer>(
  options: GatewayOptions,
  ask: (client: AdminClient) => Promise<Answer | undefined>,
): Promise<Answer> {
  let cause = 'it has not stopped';
  for (const end = performance.now() + RETURN_TIMEOUT_MS; performance.now() < end; await sleep(RETRY_MS)) {
    try {
      const answer = await ask(await AdminClient.connect(options));
      if (answer !== undefined) return answer;
    } catch (error) {
      cause = describeError(error);
    }
  }
  throw new OperatorError(`the gateway is not back after ${RETURN_TIMEOUT_MS / 60_000} minutes: ${cause}`);
}

export function register(program: Command): void {
  withGatewayOptions(program.command('restart'))
    .description('restart a running gateway, and wait until it is back')
    .action(async (options: GatewayOptions) => {
      const runOf = async (client: AdminClient, method: string): Promise<string> =>
        (await client.json<{ run: string }>(method, RESTART_PATH)).run;
      const before = await runOf(await AdminClient.connect(options), 'POST');
      await afterRestart(options, async (client) => (await runOf(client, 'GET')) !== before || undefined);
      console.log('The gateway has restarted.');
    });
}
