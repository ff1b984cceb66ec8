import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { hashConfig } from '../../src/app/config-history.ts';
import { ADMIN_KEY, runCli } from '../../test/support/gateway-process.ts';
import { FLEET_KEY, SITE_NAME } from './config.ts';
import { type Faults, restart } from './faults.ts';
import { eventually } from './patience.ts';
import type { Site } from './site.ts';

export interface FleetPushes {
  /** How many pushes ended in each state. */
  outcomes: Record<string, number>;
  reloads: Faults;
  restarts: Faults;
  /** Throws unless the site still takes a push. For when the faults have ended. */
  audit(): Promise<void>;
}

interface Push {
  /** It names another broker as the centre, where none of the backlog may go. */
  astray?: boolean;
  killOnTrial?: boolean;
  /** A trial is short, so that one which must fail soon does. A busy machine can fail a good one that way. */
  patient?: boolean;
}

/** Pushes with the real command. Other faults may defeat a push, but must leave the old config or the new. */
export function fleetPushes({ gateway, central, upstream, nextConfig }: Site): FleetPushes {
  const [keyFile, file] = [join(gateway.directory, 'fleet.key'), join(gateway.directory, 'pushed.yaml')];
  writeFileSync(keyFile, FLEET_KEY.export({ type: 'pkcs8', format: 'pem' }));
  const outcomes: Record<string, number> = {};
  const runningHash = async (): Promise<string> => (await gateway.adminJson('/status')).config.hash;
  const savedHash = (): string => hashConfig(readFileSync(gateway.configFile));

  async function pushOnce({ astray, killOnTrial, patient }: Push): Promise<string> {
    const config = nextConfig(astray ? { centre: upstream.port } : {});
    const wait = patient ? '3m' : '30s';
    if (patient) config.fleet.confirm_within = wait;
    const text = Buffer.from(stringify({ ...config, http: { ...config.http, admin_api_key: ADMIN_KEY } }));
    const hash = hashConfig(text);
    writeFileSync(file, text);
    const target = ['--broker', `127.0.0.1:${central.port}`, '--site', SITE_NAME, '--signing-key', keyFile];
    const patience = ['--timeout', wait, '--offline-wait', wait];
    let ended = false;
    const pushed = runCli(['fleet', 'push', file, ...target, ...patience, '--overwrite', '--json']).finally(() => {
      ended = true;
    });
    if (killOnTrial) {
      await eventually(async () => ended || (await runningHash()) === hash, 'the push to be tried');
      if (!ended) await restart(gateway, 'SIGKILL');
    }
    const { stdout } = await pushed;
    const state: string = stdout ? JSON.parse(stdout).sites[0].state : 'no broker';
    outcomes[state] = (outcomes[state] ?? 0) + 1;
    await eventually(async () => (await runningHash()) === savedHash(), 'the running config to be the saved one');
    if (astray && savedHash() === hash) throw new Error('a push that names the wrong centre was saved');
    if (state === 'confirmed' && savedHash() !== hash) throw new Error('a confirmed push was not saved');
    return state;
  }

  /** A reload is an edit on the box, and the centre may hear of it only by the conflict. */
  async function push(how: Push): Promise<string> {
    const state = await pushOnce(how);
    return state === 'conflict' ? pushOnce(how) : state;
  }

  return {
    outcomes,
    reloads: { 'fleet push': () => push({}), 'fleet push to a wrong centre': () => push({ astray: true }) },
    restarts: { 'kill -9 during a fleet push': () => push({ astray: true, killOnTrial: true }) },
    async audit() {
      const state = await push({ patient: true });
      if (state !== 'confirmed') throw new Error(`the last fleet push ended as ${state}`);
    },
  };
}
