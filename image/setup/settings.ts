import { type Entry, type Mistake, type Name, SAVED, SECRETS, SETUP_FILE, type SetupFile } from './setup-file.ts';
import { isInNetwork } from './values.ts';

/** Kept on the data partition. Several SSH keys are one a line. */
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
];

export interface Decision {
  settings: Settings;
  /** A key to store, or the wish for a new one. Asked once: neither is a lasting setting. */
  admin: { key?: string; reset?: boolean };
  mistakes: Mistake[];
  /** What the file should say once all this is safely stored. */
  replacements: Entry[];
}

/** Works out the settings for this boot from the file and from those of the last boot. */
export function decide(file: SetupFile, saved: Settings): Decision {
  const mistakes = [...file.mistakes];
  // A missing, emptied or unreadable file must not take a box off its network.
  if (file.entries.length === 0) return { settings: saved, admin: {}, mistakes, replacements: [] };

  const complain = (name: Name, message: string): void => {
    const line = file.entries.findLast((entry) => entry.name === name && entry.value)?.line;
    mistakes.push({ file: SETUP_FILE, line, name, message: `${name} ${message}` });
  };
  const isSound = (name: Name): boolean => !mistakes.some((mistake) => mistake.name === name);

  const typed = typedValues(file.entries, complain);
  const refersToSaved = file.entries.some(({ name, value }) => name === 'wifi_password' && value === SAVED);
  if (typed.wifi_name && !typed.wifi_password && refersToSaved) {
    typed.wifi_password = saved.wifi_password;
    if (!saved.wifi_password) complain('wifi_password', 'is not on this card. Type it again');
  }
  checkTogether(typed, isSound, complain);

  const settings: Settings = {};
  const taken = new Set<Name>((['admin_key', 'reset_admin_key'] as const).filter(isSound));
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
    if (different.length > 1 && name !== 'ssh_key') complain(name, 'is given twice. Remove one');
    else typed[name] = different.join('\n');
  }
  return typed;
}

function checkTogether(typed: Settings, isSound: (name: Name) => boolean, complain: Complain): void {
  if (typed.wifi_password && !typed.wifi_name && isSound('wifi_name')) {
    complain('wifi_password', 'needs a wifi_name');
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
  return SECRETS.includes(entry.name) && entry.value !== '' && entry.value !== SAVED
    ? [{ ...entry, value: SAVED }]
    : [];
}
