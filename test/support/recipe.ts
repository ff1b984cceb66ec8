import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { type GatewayOptions, type GatewayProcess, type Loose, PROGRAM, startGateway } from './gateway.ts';
import { connectMqtt } from './mqtt.ts';

export const STREAM_KEY = 'stream-key-of-the-recipes';
export const CONFIG_MARK = '# bridge.yaml';

export function codeBlocks(recipe: string) {
  const page = readFileSync(`docs/recipes/${recipe}.md`, 'utf8');
  return [...page.matchAll(/^( *)```\w+\n(.*?)^\1```/gms)].map(([, indent, text]) =>
    text.replace(new RegExp(`^${indent}`, 'gm'), ''),
  );
}

/** The Debian package's first config, with each block added as the recipes say: section by section. */
export function firstConfigWith(...additions: Loose[]): Loose {
  const config = parse(readFileSync('scripts/package/bridge.yaml', 'utf8').replace('@STREAM_KEY@', STREAM_KEY));
  for (const [name, section] of additions.flatMap(Object.entries))
    config[name] = Array.isArray(section) ? [...(config[name] ?? []), ...section] : { ...config[name], ...section };
  return config;
}

function assertOnlyLoopback(text: string) {
  const outside = text.match(/\w:\/\/(?!127\.0\.0\.1\b|localhost\b)\S+|\b192\.168\.\S+/);
  if (outside) throw new Error(`the test must replace ${outside[0]} before this runs`);
}

/** A page of docs/recipes, followed on a gateway that listens on loopback but asks for logins as one on a LAN does. */
export class Recipe {
  gateway!: GatewayProcess;
  /** What `user add` printed last. */
  password = '';
  readonly unused: Set<string>;
  readonly #blocks: string[];
  readonly #replacements = new Map<string, string>();
  readonly #additions = new Map<GatewayProcess, Loose[]>();

  constructor(name: string) {
    this.#blocks = codeBlocks(name);
    this.unused = new Set(this.#blocks);
  }

  /** Later blocks are read with these texts replaced, the longest first. */
  replace(replacements: Record<string, string | number>) {
    for (const [from, to] of Object.entries(replacements)) this.#replacements.set(from, String(to));
  }

  /** The one block that holds this text. */
  block(text: string) {
    const found = this.#blocks.filter((block) => block.includes(text));
    expect(found, `blocks with "${text}"`).toHaveLength(1);
    this.unused.delete(found[0]);
    const names = [...this.#replacements.keys()].sort((a, b) => b.length - a.length);
    const pattern = new RegExp(names.map((name) => name.replace(/\W/g, '\\$&')).join('|'), 'g');
    return found[0].replace(pattern, (name) => this.#replacements.get(name) ?? name);
  }

  /** Starts a box, which later calls are about. `settings` are the test's own, on top of the first config. */
  async startBox(settings: Loose = {}, options: GatewayOptions = {}) {
    const loopback = {
      http: { stream_listen: '127.0.0.1:0' },
      broker: { listen: '127.0.0.1:0', allow_anonymous: false },
    };
    this.gateway = await startGateway(firstConfigWith(loopback, settings), options);
    this.#additions.set(this.gateway, [loopback, settings]);
    this.replace({
      'edgebridge.local': '127.0.0.1',
      '192.168.1.20': '127.0.0.1',
      1883: this.gateway.mqttPort,
      '/etc/edgebridge': this.gateway.directory,
      '-o edgebridge': `-o ${userInfo().username}`,
    });
    return this.gateway;
  }

  /** Adds a block to the running box's bridge.yaml. */
  async configure(text: string, gateway = this.gateway) {
    const block = this.block(text);
    assertOnlyLoopback(block);
    const additions = this.#additions.get(gateway);
    additions.push(parse(block));
    await gateway.reload(firstConfigWith(...additions));
  }

  /** Runs a block of commands in the box's folder, and gives what they print. */
  async run(text: string, { cwd = this.gateway.directory, env = {}, gateway = this.gateway } = {}) {
    const commands = this.block(text);
    assertOnlyLoopback(commands);
    const script = `
      sudo() { "$@"; }
      systemctl() { :; }
      edgebridge() { "${process.execPath}" "${PROGRAM}" "$@"; }
      mosquitto_pub() { command mosquitto_pub -p ${gateway.mqttPort} "$@"; }
      ${commands}`;
    const { stdout } = await promisify(execFile)('bash', ['-ec', script], { cwd, env: { ...process.env, ...env } });
    if (commands.includes('user add')) {
      [, this.password] = /^\s*password:?\s+(\S+)$/im.exec(stdout);
      this.replace({ PASSWORD: this.password });
    }
    return stdout;
  }

  /** A client with a login of the test's own, which may use every topic and has subscribed to this one. */
  async watch(filter: string, gateway = this.gateway) {
    const login = { username: `watcher of ${filter}`.replace(/\W/g, '-'), password: 'the-watcher-password' };
    await gateway.adminJson('/broker/users', { json: { name: login.username, password: login.password } });
    const client = await connectMqtt(gateway.mqttPort, login);
    await client.subscribeAsync(filter, { qos: 1 });
    const lines = async (count: number) =>
      (await client.waitForMessages(count)).map(({ topic, payload }) => `${topic} ${payload}`);
    return Object.assign(client, { lines });
  }

  async expectNothingRefused() {
    expect(Object.values(await this.gateway.adminJson('/broker/refusals')).flat()).toEqual([]);
    expect((await this.gateway.adminJson('/dlq/messages')).messages).toEqual([]);
  }
}

/** Fails if the test leaves a block of the page untried. */
export function recipeTest(name: string, outcome: string, follow: (recipe: Recipe) => Promise<void>) {
  test(`${name}.md: ${outcome}`, async () => {
    const recipe = new Recipe(name);
    await follow(recipe);
    expect([...recipe.unused], 'blocks that were not tried').toEqual([]);
  });
}
