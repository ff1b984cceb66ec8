import { createHash, randomBytes, randomInt } from 'node:crypto';
import { ADMIN_KEY_FILE, isUsableKey } from '../../src/app/keys.ts';
import { describeError } from '../../src/core/errors.ts';
import { BOOT, type Box, STATE } from './box.ts';
import { takeDroppedConfig } from './dropped-config.ts';
import { readImagerFiles } from './imager.ts';
import { DATA_PARTITION, LOGIN_CODE, OUTCOME, type Outcome } from './outcome.ts';
import { type Decision, decide, type Settings } from './settings.ts';
import { fillBlanks, type Mistake, parseSetupFile, replaceValues, SETUP_FILE } from './setup-file.ts';
import { applyFleet, storeVariables } from './site.ts';
import { systemFiles } from './system-files.ts';
import { setTimeZone } from './time-zone.ts';
import { reviewLastBoot } from './update/last-boot.ts';
import { isRawWifiKey } from './values.ts';
import type { WifiWish } from './wifi-fault.ts';

const SETTINGS = '/data/settings.json';
const HOST_KEY = '/data/ssh_host_ed25519_key';
const ADMIN_KEY = `${STATE}/${ADMIN_KEY_FILE}`;
/** No letters or digits that look alike on a screen. */
const CODE_ALPHABET = '23456789ABCDEFGHJKMNPQRSTVWXYZ';

/** Runs at every boot, before the network. A step that fails is reported, and the others still run. */
export function applySetup(box: Box): void {
  const failures: Mistake[] = [];
  function attempt<T>(what: string, step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      failures.push({ file: 'The box', message: `could not ${what}: ${describeError(error)}` });
      return undefined;
    }
  }

  const saved = attempt('read its saved settings', () => readSavedSettings(box)) ?? {};
  const bytes = attempt(`read ${SETUP_FILE}`, () => box.read(`${BOOT}/${SETUP_FILE}`));
  const typed = parseSetupFile(bytes ?? Buffer.alloc(0));
  // A set-up file that cannot be read must not be written over.
  const imager = typed.lines.length > 0 ? attempt("read Imager's files", () => readImagerFiles(box)) : undefined;
  const file = imager?.values.length ? fillBlanks(typed, imager.values) : typed;
  const { settings, admin, variables, mistakes, replacements } = decide(file, saved);
  const hostname = settings.hostname ?? defaultHostname(box.readText('/etc/machine-id'));
  const dataPartition = box.readText(DATA_PARTITION);

  attempt('set its name', () => box.mustRun('hostname', [hostname]));
  attempt('set its time zone', () => setTimeZone(box, settings.time_zone ?? 'UTC'));
  for (const { path, text, mode } of systemFiles(settings)) box.save(path, text, mode);
  const ssh = settings.ssh_key && attempt('make its SSH key', () => hostKeyFingerprint(box));

  // Nothing leaves the boot partition unless it is safe on the data partition.
  const isLasting = dataPartition === 'ok';
  attempt('store its settings', () => {
    storeAdminKey(box, admin);
    box.save(SETTINGS, JSON.stringify(settings), 0o600);
    storeVariables(box, variables);
    if (!isLasting) return;
    if (file !== typed || replacements.length > 0) box.overwriteOnBoot(SETUP_FILE, replaceValues(file, replacements));
    for (const name of imager?.files ?? []) box.overwriteOnBoot(name, undefined);
  });
  const aboutConfig = attempt('take bridge.yaml', () => takeDroppedConfig(box, isLasting)) ?? [];
  const aboutFleet = attempt('join its fleet', () => applyFleet(box, settings, hostname, file.entries)) ?? [];
  attempt('record how its last start ended', () => reviewLastBoot(box));
  const strays = attempt('list the boot partition', () => strayFiles(box)) ?? [];

  const outcome: Outcome = {
    hostname,
    wifi: wifiWish(settings),
    ssh,
    dataPartition,
    mistakes: [...strays, ...(imager?.mistakes ?? []), ...mistakes, ...aboutConfig, ...aboutFleet, ...failures],
  };
  box.save(OUTCOME, JSON.stringify(outcome), 0o600);
}

function wifiWish({ wifi_name: name, wifi_password: password }: Settings): WifiWish | undefined {
  if (!name) return undefined;
  if (!password) return { name, secret: 'none' };
  return { name, secret: isRawWifiKey(password) ? 'hash' : 'password' };
}

function readSavedSettings(box: Box): Settings {
  try {
    return JSON.parse(box.readText(SETTINGS) || '{}');
  } catch {
    // The parser's own message would quote the file, password and all.
    throw new Error(`${SETTINGS} is damaged`);
  }
}

// Hashed, because the machine id is not meant to be seen on the network.
function defaultHostname(machineId: string): string {
  return `edgebridge-${createHash('sha256').update(machineId).digest('hex').slice(0, 6)}`;
}

function hostKeyFingerprint(box: Box): string {
  const path = box.path(HOST_KEY);
  // This also fails for a key that a power cut left empty.
  if (!box.run('ssh-keygen', ['-yf', path]).ok) {
    box.remove(HOST_KEY);
    box.mustRun('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-C', '', '-f', path]);
    box.mustRun('sync', [path, `${path}.pub`]);
  }
  return /SHA256:\S+/.exec(box.run('ssh-keygen', ['-lf', path]).output)?.[0] ?? 'unknown';
}

function storeAdminKey(box: Box, { key, reset }: Decision['admin']): void {
  if (key) {
    box.remove(LOGIN_CODE);
    box.save(ADMIN_KEY, `${key}\n`, 0o600);
  } else if (reset || !isUsableKey(box.readText(ADMIN_KEY))) {
    // The code comes first: a power cut in between must not leave a key that nobody can learn.
    box.save(LOGIN_CODE, `${loginCode()}\n`, 0o600);
    box.save(ADMIN_KEY, `${randomBytes(24).toString('hex')}\n`, 0o600);
  }
}

function loginCode(): string {
  const group = (): string => Array.from({ length: 4 }, () => CODE_ALPHABET[randomInt(CODE_ALPHABET.length)]).join('');
  return [group(), group(), group()].join('-');
}

/** Copies such as edgebridge-setup.txt.txt, which "Save as" makes while Windows hides the ending. */
function strayFiles(box: Box): Mistake[] {
  return box
    .list(BOOT)
    .filter((name) => /^edgebridge-setup/i.test(name) && name.toLowerCase() !== SETUP_FILE)
    .map((name) => ({ file: name, message: `was not read. Settings belong in ${SETUP_FILE}, saved as plain text` }));
}
