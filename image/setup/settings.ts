import { type Entry, type Mistake, type Name, SAVED, SECRETS, SETUP_FILE, type SetupFile } from './setup-file.ts';
import { isInNetwork, splitVariable } from './values.ts';

/** Kept on the data partition. Several keys are one a line. */
export type Settings = Partial<Record<Name, string>>;

/** Settings that make sense only together. A mistake in one leaves its whole group as it was. */
const GROUPS: Name[][] = [
  ['hostname'],
  ['wifi_name', 'wifi_password'],
  ['wifi_country'],
  ['ssh_key'],
  ['ethernet_address', 'wifi_address', 'router', 'dns'],
  ['time_server'],
  ['time_zone'],
  ['fleet_url', 'fleet_name', 'fleet_username', 'fleet_password', 'fleet_key'],
];
const REPEATABLE: Name[] = ['ssh_key', 'fleet_key', 'variable'];
/** Each password, and the setting that it is of no use without. */
const PASSWORDS: [Name, Name][] = [
  ['wifi_password', 'wifi_name'],
  ['fleet_password', 'fleet_url'],
];

export interface Decision {
  settings: Settings;
  /** A key to store, or the wish for a new one. Asked once: neither is a lasting setting. */
  admin: { key?: string; reset?: boolean };
  /** To store, once. */
  variables: Record<string, string>;
  mistakes: Mistake[];
  /** What the file should say once all this is safely stored. */
  replacements: Entry[];
}

/** Works out the settings for this boot from the file and from those of the last boot. */
export function decide(file: SetupFile, saved: Settings): Decision {
  const mistakes = [...file.mistakes];
  // A missing, emptied or unreadable file must not take a box off its network.
  if (file.entries.length === 0) return { settings: saved, admin: {}, variables: {}, mistakes, replacements: [] };

  const complain = (name: Name, message: string): void => {
    const line = file.entries.findLast((entry) => entry.name === name && entry.value)?.line;
    mistakes.push({ file: SETUP_FILE, line, name, message: `${name} ${message}` });
  };
  const isSound = (name: Name): boolean => !mistakes.some((mistake) => mistake.name === name);

  const typed = typedValues(file.entries, complain);
  for (const [password, owner] of PASSWORDS) {
    const refersToSaved = file.entries.some(({ name, value }) => name === password && value === SAVED);
    if (!typed[owner] || typed[password] || !refersToSaved) continue;
    typed[password] = saved[password];
    if (!saved[password]) complain(password, 'is not on this card. Type it again');
  }
  const variables = typedVariables(file.entries, complain);
  checkTogether(typed, isSound, complain);

  const settings: Settings = {};
  const taken = new Set<Name>((['admin_key', 'reset_admin_key', 'variable'] as const).filter(isSound));
  for (const group of GROUPS) {
    const source = group.every(isSound) ? typed : saved;
    for (const name of group) {
      if (source[name]) settings[name] = source[name];
      if (source === typed) taken.add(name);
    }
  }

  return {
    settings,
    admin: {
      key: taken.has('admin_key') ? typed.admin_key : undefined,
      reset: taken.has('reset_admin_key') && typed.reset_admin_key === 'yes',
    },
    variables: taken.has('variable') ? variables : {},
    mistakes: mistakes.sort((a, b) => (a.line ?? 0) - (b.line ?? 0)),
    replacements: file.entries.filter((entry) => taken.has(entry.name)).flatMap(replacementFor),
  };
}

type Complain = (name: Name, message: string) => void;

function typedValues(entries: Entry[], complain: Complain): Settings {
  const typed: Settings = {};
  const filled = entries.filter(({ value }) => value !== '' && value !== SAVED);
  for (const name of new Set(filled.map((entry) => entry.name))) {
    const different = [...new Set(filled.filter((entry) => entry.name === name).map((entry) => entry.value))];
    if (different.length > 1 && !REPEATABLE.includes(name)) complain(name, 'is given twice. Remove one');
    else typed[name] = different.join('\n');
  }
  return typed;
}

function typedVariables(entries: Entry[], complain: Complain): Record<string, string> {
  const variables = new Map<string, string>();
  for (const entry of entries.filter(({ name, value }) => name === 'variable' && value !== '')) {
    const [name, value] = splitVariable(entry.value);
    if (value === SAVED) continue;
    if ((variables.get(name) ?? value) !== value) complain('variable', `${name} is given twice. Remove one`);
    variables.set(name, value);
  }
  return Object.fromEntries(variables);
}

function checkTogether(typed: Settings, isSound: (name: Name) => boolean, complain: Complain): void {
  for (const [name, owner] of [...PASSWORDS, ['fleet_key', 'fleet_url'] as const]) {
    if (typed[name] && !typed[owner] && isSound(owner)) complain(name, `needs a ${owner}`);
  }
  const { router } = typed;
  const networks = [typed.ethernet_address, typed.wifi_address].filter((network) => network !== undefined);
  if (router && isSound('ethernet_address') && isSound('wifi_address')) {
    if (!networks.some((network) => isInNetwork(router, network))) {
      complain('router', 'needs an ethernet_address or wifi_address in the same network');
    }
  }
}

function replacementFor(entry: Entry): Entry[] {
  if (entry.name === 'reset_admin_key') return entry.value === 'yes' ? [{ ...entry, value: 'no' }] : [];
  if (entry.name === 'variable' && entry.value !== '') {
    const [name, value] = splitVariable(entry.value);
    return value === SAVED ? [] : [{ ...entry, value: `${name}=${SAVED}` }];
  }
  return SECRETS.includes(entry.name) && entry.value !== '' && entry.value !== SAVED
    ? [{ ...entry, value: SAVED }]
    : [];
}
