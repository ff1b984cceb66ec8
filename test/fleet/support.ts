// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is the syntax of the config's placeholders
import { createHash, generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { withVariables } from '../../src/core/variables.ts';
import { formatPublicKey } from '../../src/features/fleet/keys.ts';
import {
  ADMIN_KEY,
  type GatewayOptions,
  type Loose,
  prepareGateway,
  runCli,
  startGateway,
} from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';
import { TcpProxy } from '../support/tcp-proxy.ts';
import { waitFor } from '../support/wait.ts';

export const SITES = ['shed', 'barn', 'mill'];
export const passwordOf = (name: string) => `password-of-${name}`;
export const loginOf = (username: string) => ({ username, password: passwordOf(username) });
export const sha256 = (text: string | Buffer) => createHash('sha256').update(text).digest('hex');

export function makeKey() {
  const { privateKey } = generateKeyPairSync('ed25519');
  const file = join(scratchDir(), 'fleet.key');
  writeFileSync(file, privateKey.export({ type: 'pkcs8', format: 'pem' }));
  return { privateKey, file, publicKey: formatPublicKey(privateKey) };
}

/** A gateway as the centre, with the access rules of docs/recipes/fleet.md. */
export async function startOwnCentre(more: Loose = {}) {
  const gateway = await startGateway({ broker: { allow_anonymous: false }, ...more });
  const add = (name: string, publish: string[], subscribe: string[]) =>
    gateway.adminJson('/broker/users', { json: { name, password: passwordOf(name), publish, subscribe } });
  await add('operator', ['fleet/#'], ['fleet/#', 'sites/#', '$alerts/#']);
  for (const name of SITES)
    await add(name, ['fleet/%u/status', 'fleet/%u/report', 'sites/%u/#'], ['fleet/%u/config', 'fleet/%u/update']);
  return { port: gateway.mqttPort, gateway };
}

/** An operator, with a key and one template, at a centre that has a login for it and for each of `SITES`. */
export async function openFleet(port: number) {
  const key = makeKey();
  const operator = await connectMqtt(port, loginOf('operator'));
  await operator.subscribeAsync(['fleet/#', 'sites/#'], { qos: 1 });
  const folder = scratchDir();
  let files = 0;

  const latest = (topic: string) => operator.received.findLast((packet) => packet.topic === topic)?.payload as Buffer;
  const status = (name: string): Loose => JSON.parse(String(latest(`fleet/${name}/status`)));
  const until = (name: string, wanted: (status: Loose) => unknown) =>
    waitFor(() => wanted(status(name)) && status(name), `${name}: ${wanted}`);
  const cli = (...args: string[]) =>
    runCli(['fleet', ...args, '--broker', `mqtt://127.0.0.1:${port}`, '--username', 'operator'], {
      env: { EDGEBRIDGE_MQTT_PASSWORD: passwordOf('operator') },
    });

  function template({ remote = {}, fleet = {}, ...more }: Loose = {}) {
    const login = { username: '${SITE}', password: '${FLEET_PASSWORD}' };
    return stringify({
      http: { listen: '127.0.0.1:0', admin_api_key: ADMIN_KEY },
      broker: { listen: '127.0.0.1:0' },
      config_watch: { debounce: '20ms' },
      remotes: {
        central: { url: '${FLEET_URL}', ...login, reconnect_delay: '20ms', reconnect_max_delay: '100ms', ...remote },
      },
      flows: [{ from: 'sensors/#', to: { remote: 'central', topic: 'sites/${SITE}/{subject}' } }],
      fleet: fleet
        ? { remote: 'central', name: '${SITE}', trusted_keys: [key.publicKey], confirm_within: '1m', ...fleet }
        : undefined,
      ...more,
    });
  }

  function push(text: string, ...args: string[]) {
    const file = join(folder, `template-${++files}.yaml`);
    writeFileSync(file, text);
    return cli('push', file, '--signing-key', key.file, ...args);
  }

  async function startSite(name: string, text = template(), options: GatewayOptions & { through?: number } = {}) {
    const link = await TcpProxy.start(options.through ?? port);
    cleanUp(() => link.close());
    const gateway = prepareGateway(text, options);
    const variables = { SITE: name, FLEET_URL: `mqtt://127.0.0.1:${link.port}`, FLEET_PASSWORD: passwordOf(name) };
    writeFileSync(join(gateway.directory, 'variables.env'), withVariables('', variables));
    await gateway.start();
    await until(name, ({ online }) => online);
    const runningHash = async () => (await gateway.adminJson('/status')).config.hash;
    return Object.assign(gateway, { link, runningHash });
  }

  return { port, key, operator, latest, status, until, cli, template, push, startSite };
}
