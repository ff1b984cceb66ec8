// The site's variables and its place in a fleet. The console changes both too, so only what is newly typed is applied.
import { X509Certificate } from 'node:crypto';
import { lstatSync } from 'node:fs';
import { dirname } from 'node:path';
import { parsePayload } from '../../src/core/json.ts';
import { VARIABLES_FILE, withVariables } from '../../src/core/variables.ts';
import { type JoinSettings, joinFleet, joinProblems } from '../../src/features/fleet/join.ts';
import { BOOT, type Box, CONFIG } from './box.ts';
import type { Settings } from './settings.ts';
import { type Entry, type Mistake, type Name, SETUP_FILE } from './setup-file.ts';

const VARIABLES = `${dirname(CONFIG)}/${VARIABLES_FILE}`;
const CA_FILE = 'fleet-ca.crt';
const LAST_JOIN = '/data/fleet.json';
const SETTING_NAMES: Partial<Record<keyof JoinSettings, Name>> = {
  url: 'fleet_url',
  name: 'fleet_name',
  keys: 'fleet_key',
};

interface Join {
  settings: JoinSettings;
  variables: Record<string, string>;
  /** bridge.yaml before and after. While it is still the latter, corrected settings start again from the former. */
  before: string;
  after: string;
}

/** The gateway's user owns the folder, and a link there could show it a file of root's. */
function readGatewayFile(box: Box, path: string): string {
  const entry = lstatSync(box.path(path), { throwIfNoEntry: false });
  if (entry && !entry.isFile()) throw new Error(`${path} is not a plain file`);
  return box.read(path)?.toString() ?? '';
}

export function storeVariables(box: Box, changes: Record<string, string>): void {
  if (Object.keys(changes).length === 0) return;
  box.save(VARIABLES, withVariables(readGatewayFile(box, VARIABLES), changes), 0o600);
}

function takeCertificate(box: Box): string | undefined {
  const text = box.readText(`${BOOT}/${CA_FILE}`);
  if (!text) return undefined;
  try {
    new X509Certificate(text);
  } catch {
    throw new Error(`${CA_FILE} must be a certificate, as text that starts with -----BEGIN CERTIFICATE-----`);
  }
  box.save(`${dirname(CONFIG)}/${CA_FILE}`, `${text}\n`, 0o640);
  return CA_FILE;
}

export function applyFleet(box: Box, typed: Settings, hostname: string, entries: Entry[]): Mistake[] {
  if (!typed.fleet_url) return [];
  const settings: JoinSettings = {
    url: typed.fleet_url,
    name: typed.fleet_name ?? hostname,
    username: typed.fleet_username,
    password: typed.fleet_password,
    keys: typed.fleet_key?.split('\n') ?? [],
    caFile: takeCertificate(box),
  };
  const mistakes = joinProblems(settings).map(({ setting, message }): Mistake => {
    const name = SETTING_NAMES[setting];
    const line = entries.findLast((entry) => entry.name === name)?.line;
    return { file: SETUP_FILE, line, name, message: `${name} was not used: ${message}` };
  });
  const last = parsePayload(box.read(LAST_JOIN) ?? Buffer.alloc(0)) as Join | undefined;
  if (mistakes.length > 0 || JSON.stringify(settings) === JSON.stringify(last?.settings)) return mistakes;

  const current = readGatewayFile(box, CONFIG);
  const before = current === last?.after ? last.before : current;
  const { config: after, variables } = joinFleet(before, settings);
  const changed = Object.entries(variables).filter(([name, value]) => last?.variables[name] !== value);
  storeVariables(box, Object.fromEntries(changed));
  box.save(CONFIG, after, 0o640);
  box.save(LAST_JOIN, JSON.stringify({ settings, variables, before, after } satisfies Join), 0o600);
  return [];
}
