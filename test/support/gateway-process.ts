import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { parse, stringify } from 'yaml';
import { waitFor } from './wait.ts';

export const PROGRAM = fileURLToPath(new URL('../../dist/edgebridge.js', import.meta.url));
export const ADMIN_KEY = 'admin-key-for-the-tests';

// biome-ignore lint/suspicious/noExplicitAny: configs and log lines are free-form in tests
export type Loose = Record<string, any>;

export interface GatewayOptions {
  env?: NodeJS.ProcessEnv;
  /** Put before `node`, such as `['taskset', '-c', '0']`. */
  prefix?: string[];
  nodeArgs?: string[];
  args?: string[];
}

type AdminRequest = Omit<RequestInit, 'headers'> & { json?: unknown; headers?: Record<string, string> };

/** What the program's first line has the system run, but with this Node. */
function launcher(nodeArgs: string[]) {
  const [firstLine = ''] = readFileSync(PROGRAM, 'utf8').split('\n');
  const [env = '', ...words] = firstLine.slice('#!'.length).split(' ');
  const given = words.filter((word) => word !== '-S').map((word) => (word === 'node' ? process.execPath : word));
  return [env, ...given, ...nodeArgs, PROGRAM];
}

export function runCli(args: string[], options: { env?: NodeJS.ProcessEnv; cwd?: string; input?: string } = {}) {
  return new Promise<{ code: number; stdout: string; stderr: string }>((resolve) => {
    const settings = { cwd: options.cwd, env: { ...process.env, ...options.env }, maxBuffer: 1 << 28 };
    const child = execFile(process.execPath, [PROGRAM, ...args], settings, (error, stdout, stderr) =>
      resolve({ code: error ? Number(error.code ?? -1) : 0, stdout, stderr }),
    );
    child.stdin?.on('error', () => {}).end(options.input);
  });
}

/** The three streams of the top-level bridge.yaml, as one route with rules, to edit and start. */
export function shippedConfig(): Loose {
  const config = parse(readFileSync(new URL('./rules.yaml', import.meta.url), 'utf8'));
  return { ...config, http: {}, broker: {} };
}

/** The built program in a folder of its own. It needs no test runner, so the benchmark uses it too. */
export class GatewayProcess {
  readonly directory: string;
  readonly configFile: string;
  readonly stateDir: string;
  /** Every log line so far, across restarts. */
  readonly logs: Loose[] = [];
  /** The `ready` line, with each listener as HOST:PORT. */
  ready: Loose = {};
  stderr = '';
  child!: ChildProcess;
  adminKey = ADMIN_KEY;
  readonly #options: GatewayOptions;
  #config: Loose | string;
  #ports: { http?: string; mqtt?: string } = {};
  #exited: Promise<unknown> = Promise.resolve();

  constructor(directory: string, config: Loose | string, options: GatewayOptions = {}) {
    this.directory = directory;
    this.configFile = join(directory, 'bridge.yaml');
    this.stateDir = join(directory, 'state');
    this.#options = options;
    this.#config = config;
    this.writeConfig(config);
  }

  get pid() {
    return this.child.pid as number;
  }

  get url() {
    return `http://127.0.0.1:${this.port('http')}`;
  }

  get mqttPort() {
    return this.port('mqtt');
  }

  get running() {
    return this.child?.exitCode === null && this.child.signalCode === null;
  }

  port(listener: string) {
    return Number(String(this.ready[listener]).split(':').at(-1));
  }

  /** Text is written as it is. An object gets an admin key, and a free port for each listener that names none. */
  writeConfig(config: Loose | string) {
    this.#config = config;
    writeFileSync(`${this.configFile}.new`, typeof config === 'string' ? config : stringify(this.#complete(config)));
    renameSync(`${this.configFile}.new`, this.configFile);
  }

  async start() {
    const { prefix = [], nodeArgs = [], args = [], env } = this.#options;
    const [command = '', ...rest] = [...prefix, ...launcher(nodeArgs), 'run', ...this.#locationArgs(), ...args];
    const from = this.logs.length;
    this.child = spawn(command, rest, {
      env: { ...process.env, AWS_EC2_METADATA_DISABLED: 'true', ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    this.#exited = once(this.child, 'close');
    this.child.stderr?.on('data', (chunk) => {
      this.stderr += chunk;
    });
    const ready = new Promise<Loose>((resolve) => {
      createInterface(this.child.stdout as NodeJS.ReadableStream).on('line', (text) => {
        const line = text.startsWith('{') ? JSON.parse(text) : { msg: text };
        this.logs.push(line);
        if (line.msg === 'ready') resolve(line);
      });
    });
    const line = await Promise.race([ready, this.#exited.then(() => undefined)]);
    if (!line)
      throw new Error(
        `the gateway exited with ${this.child.exitCode}:\n${this.stderr}${JSON.stringify(this.logs.slice(from))}`,
      );
    this.ready = line;
    return this;
  }

  /** Resolves to the exit code. */
  async stop(signal: NodeJS.Signals = 'SIGTERM') {
    this.child?.kill(signal);
    await this.#exited;
    return this.child?.exitCode;
  }

  kill() {
    return this.stop('SIGKILL');
  }

  /** Stops it if it runs, and starts it on the same state. With an object config, HTTP and MQTT keep their ports. */
  async restart(config = this.#config) {
    await this.stop();
    this.writeConfig(config);
    return this.start();
  }

  /** Applies a config through the admin API, and throws if it is refused. */
  async reload(config: Loose | string) {
    const body = typeof config === 'string' ? config : stringify(this.#complete(config));
    const response = await this.admin('/config', { method: 'PUT', body });
    if (!response.ok) throw new Error(`the config was refused: ${await response.text()}`);
    this.#config = config;
  }

  /** `path` is below /api/v1/admin unless it starts with /api or /metrics. `json` becomes the body of a POST. */
  admin(path: string, { json, ...init }: AdminRequest = {}) {
    const full = /^\/(api|metrics)/.test(path) ? path : `/api/v1/admin${path}`;
    const posted = json === undefined ? {} : { method: 'POST', body: JSON.stringify(json) };
    const type: Record<string, string> = json === undefined ? {} : { 'content-type': 'application/json' };
    return fetch(this.url + full, {
      ...posted,
      ...init,
      headers: { 'x-api-key': this.adminKey, ...type, ...init.headers },
    });
  }

  async adminJson(path: string, init?: AdminRequest): Promise<Loose> {
    const response = await this.admin(path, init);
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
    return (await response.json()) as Loose;
  }

  /** Runs a command against this gateway. */
  cli(args: string[], input?: string) {
    return runCli([...args, ...this.#locationArgs()], { env: this.#options.env, input });
  }

  waitForLog(message: string | RegExp, from = 0) {
    const matches = ({ msg }: Loose) => (typeof message === 'string' ? msg === message : message.test(msg));
    return waitFor(() => this.logs.slice(from).find(matches), `the log line ${message}`);
  }

  waitUntilSubscribed() {
    return waitFor(
      async () => (await this.admin('/api/v1/monitor/ready?level=subscribed')).ok,
      'every receiver to subscribe',
    );
  }

  #locationArgs() {
    return ['--config', this.configFile, '--state-dir', this.stateDir];
  }

  #complete(config: Loose): Loose {
    // A running gateway keeps port 0, since a reload would take a new address for a new listener.
    if (!this.running) this.#ports = { http: this.ready.http, mqtt: this.ready.mqtt };
    const http = { listen: this.#ports.http ?? '127.0.0.1:0', admin_api_key: ADMIN_KEY, ...config.http };
    this.adminKey = http.admin_api_key;
    return {
      ...config,
      http,
      ...(config.broker && { broker: { listen: this.#ports.mqtt ?? '127.0.0.1:0', ...config.broker } }),
    };
  }
}
