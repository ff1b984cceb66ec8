import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { isatty } from 'node:tty';
import type { Command } from 'commander';
import { PENDING_RESTORE } from '../app/backup/names.ts';
import { ConfigFile } from '../app/config-file.ts';
import { type LocationOptions, lastStateDir, locate } from '../app/locations.ts';
import type { Service } from '../app/service.ts';
import { deferred } from '../core/waiting.ts';
import { limitHeapGrowth, releaseStartGarbage } from '../platform/heap.ts';
import { onSupervisorGone, RESTART_SIGNAL, restartProcess } from '../platform/restart.ts';

/** Draining may use all of `shutdown_timeout`, and connections and the store are closed after that. */
const CLOSING_MARGIN_MS = 5000;

interface Options extends LocationOptions {
  listen?: string;
  seedManagedSubscriptions?: string[];
}

async function run(options: Options): Promise<void> {
  limitHeapGrowth();
  // Before anything slow, since a signal with no handler ends the process. npm repeats a Ctrl-C, so repeats are ignored.
  const started = deferred<Service>();
  const stopSignal = deferred<string>();
  const onTerminal = process.stdout.isTTY;
  process.on('SIGHUP', () => {
    // Closing the terminal sends the same signal, and must not leave a gateway behind.
    if (onTerminal && !isatty(process.stdout.fd)) stop('SIGHUP');
    else started.promise.then((service) => service.reload());
  });
  // A stop that comes during a restart wins.
  let stopsForGood = false;
  const stop = (signal: string): void => {
    stopsForGood = true;
    stopSignal.resolve(signal);
  };
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, stop);
  onSupervisorGone(() => stop('SIGHUP'));
  process.on(RESTART_SIGNAL, stopSignal.resolve);

  const location = locate(options);
  const file = new ConfigFile(location, options.listen);
  // It starts on another core while this process loads its own code.
  file.reader.warmUp();
  const log = (await import('../platform/log.ts')).createLog();
  if (options.seedManagedSubscriptions) {
    const { seedSessions } = await import('../app/seed.ts');
    return seedSessions(file, options.seedManagedSubscriptions, log);
  }

  const { Service } = await import('../app/service.ts');
  const start = (): Promise<Service> => Service.start(location, file, log);
  const service = existsSync(join(lastStateDir(location), PENDING_RESTORE))
    ? await (await import('../app/backup/uploaded.ts')).startWithRestore(location, log, start)
    : await start();
  started.resolve(service);
  if (onTerminal) for (const greeting of service.greetings()) console.log(`\n${greeting}\n`);
  await releaseStartGarbage();

  log.info({ signal: await stopSignal.promise }, 'stopping');
  const giveUp = (): never => {
    log.error('the stop did not finish within bridge.shutdown_timeout');
    process.exit(1);
  };
  const timeLimit = setTimeout(giveUp, service.shutdownTimeout + CLOSING_MARGIN_MS);
  await service.stop();
  log.info('stopped');
  clearTimeout(timeLimit);
  if (!stopsForGood) await restartProcess();
  // A driver may leave a socket or timer behind, and nothing is left to wait for.
  process.exit(0);
}

export function register(program: Command): void {
  program
    .command('run')
    .description('run the gateway')
    .option('-c, --config <file>', 'the config file', 'bridge.yaml')
    .option('--state-dir <dir>', 'the state folder, whatever the file says (default: $STATE_DIRECTORY)')
    .option('--listen <host:port>', 'the HTTP address, whatever the file says')
    .option(
      '--seed-managed-subscriptions <id[=filters]>',
      "record what an MQTT session already holds at its broker, then exit (GoBridge's flag; never required)",
      (seed: string, seeds: string[] = []) => [...seeds, seed],
    )
    .action(run);
}
