// Raspberry Pi Imager writes the answers of its dialog as cloud-init files. They are read as if they had been typed
// into the set-up file, which so stays the one place that says how the box is set up.

import { parse } from 'yaml';
import { isRecord, member, valueAt } from '../../src/match/path.ts';
import { BOOT, type Box } from './box.ts';
import { type Mistake, type Name, SETUP_FILE } from './setup-file.ts';

const USER_DATA = 'user-data';
const NETWORK_CONFIG = 'network-config';
/** What Imager writes for systems that take a script. It holds the same secrets. */
const SCRIPT = 'firstrun.sh';

export interface FromImager {
  values: [Name, string][];
  mistakes: Mistake[];
  /** To be erased once the values are safely stored. */
  files: string[];
}

type Found = [Name, unknown][];

function fromUserData(data: unknown): Found {
  const users = [member(data, 'user'), member(data, 'users')].flat();
  const keys = [data, ...users].flatMap((owner) => member(owner, 'ssh_authorized_keys'));
  return [
    ['hostname', member(data, 'hostname')],
    ['time_zone', member(data, 'timezone')],
    ...keys.map((key): Found[number] => ['ssh_key', key]),
  ];
}

function fromNetworkConfig(data: unknown, text: string): Found {
  const radio = valueAt(member(data, 'network') ?? data, ['wifis', 'wlan0']);
  const networks = member(radio, 'access-points');
  const [name, network] = (isRecord(networks) && Object.entries(networks)[0]) || [];
  // Newer Imagers spell a name byte by byte, as \xC3\xA9, which YAML takes for two letters.
  const isSpeltInBytes = Buffer.byteLength(text) === text.length;
  return [
    ['wifi_name', name && isSpeltInBytes ? Buffer.from(name, 'latin1').toString() : name],
    ['wifi_password', member(network, 'password') ?? valueAt(network, ['auth', 'password'])],
    ['wifi_country', member(radio, 'regulatory-domain')],
  ];
}

export function readImagerFiles(box: Box): FromImager {
  const result: FromImager = { values: [], mistakes: [], files: [] };
  const complain = (file: string, message: string): void => void result.mistakes.push({ file, message });

  function read(file: string, find: (data: unknown, text: string) => Found): unknown {
    if (!box.exists(`${BOOT}/${file}`)) return undefined;
    const text = box.readText(`${BOOT}/${file}`);
    try {
      // This schema leaves a name such as 1234 as text.
      const data: unknown = parse(text, { schema: 'failsafe', logLevel: 'error' });
      for (const [name, value] of find(data, text)) if (typeof value === 'string') result.values.push([name, value]);
      result.files.push(file);
      return data;
    } catch {
      // The parser's own message would quote the file, password and all.
      return complain(file, `from Raspberry Pi Imager is not valid YAML. Delete it, and fill in ${SETUP_FILE}`);
    }
  }

  read(NETWORK_CONFIG, fromNetworkConfig);
  if (member(read(USER_DATA, fromUserData), 'ssh_pwauth') === 'true') {
    complain(USER_DATA, `asks for SSH by password, and the box takes only keys. Put an ssh_key in ${SETUP_FILE}`);
  }
  if (box.exists(`${BOOT}/${SCRIPT}`)) complain(SCRIPT, `was not run. Delete it, and fill in ${SETUP_FILE}`);
  return result;
}
