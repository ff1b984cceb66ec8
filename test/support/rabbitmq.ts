import { execFile } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort, spawnServer } from './server-process.ts';

/**
 * `RABBITMQ_BIN` names the programs of another installation, such as a conda environment's `bin` with RabbitMQ 4 and its
 * Erlang. Debian's own wrappers in /usr/sbin insist on the system-wide node and its user.
 */
const BIN = process.env.RABBITMQ_BIN ?? '/usr/lib/rabbitmq/bin';

export interface RabbitMqOptions {
  /** A command to run the broker under, such as `['taskset', '-c', '0']`. */
  prefix?: string[];
  env?: NodeJS.ProcessEnv;
  /** False leaves out the AMQP 1.0 plugin. */
  plugins?: boolean;
  /** More lines for rabbitmq.conf. */
  config?: string[];
}

export interface RabbitMq {
  /** Both AMQP versions, with the login guest:guest. */
  port: number;
  pid: number;
  /** Runs rabbitmqctl against this broker. */
  ctl(...args: string[]): Promise<string>;
  stop(): Promise<void>;
}

/** rabbitmq-server as a child process with its own data and its own epmd, all on loopback. */
export async function startRabbitMq(options: RabbitMqOptions = {}): Promise<RabbitMq> {
  const home = await mkdtemp(join(tmpdir(), 'edgebridge-rabbitmq-'));
  const [port, epmdPort, distributionPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const env = {
    HOME: home,
    PATH: `${BIN}:${process.env.PATH}`,
    LANG: 'C.UTF-8',
    ERL_EPMD_ADDRESS: '127.0.0.1',
    ERL_EPMD_PORT: String(epmdPort),
    ERL_FLAGS: '-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}',
    ERL_CRASH_DUMP_SECONDS: '0',
    RABBITMQ_NODENAME: 'rabbit@localhost',
    RABBITMQ_DIST_PORT: String(distributionPort),
    RABBITMQ_CONF_ENV_FILE: join(home, 'none'),
    RABBITMQ_CONFIG_FILE: join(home, 'rabbitmq.conf'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(home, 'plugins'),
    RABBITMQ_MNESIA_BASE: join(home, 'data'),
    RABBITMQ_LOG_BASE: join(home, 'log'),
    RABBITMQ_LOGS: '-',
    // With these the start script replaces itself by the Erlang VM, so its pid is the broker's.
    RABBITMQ_ALLOW_INPUT: 'true',
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '-noinput',
    ...options.env,
  };
  const config = [`listeners.tcp.1 = 127.0.0.1:${port}`, ...(options.config ?? [])];
  await writeFile(env.RABBITMQ_CONFIG_FILE, `${config.join('\n')}\n`);
  await writeFile(env.RABBITMQ_ENABLED_PLUGINS_FILE, options.plugins === false ? '[].' : '[rabbitmq_amqp1_0].');

  const epmd = await spawnServer(['epmd', '-d'], /epmd running/, env);
  const cleanUp = async (): Promise<void> => {
    await epmd.kill();
    await rm(home, { recursive: true, force: true, maxRetries: 3 });
  };
  const command = [...(options.prefix ?? []), `${BIN}/rabbitmq-server`];
  const broker = await spawnServer(command, /Server startup complete/, env).catch(async (error) => {
    await cleanUp();
    throw error;
  });
  return {
    port,
    pid: broker.pid,
    ctl: async (...args) =>
      (await promisify(execFile)(`${BIN}/rabbitmqctl`, args, { env: { ...process.env, ...env } })).stdout,
    stop: () => broker.kill().then(cleanUp),
  };
}
