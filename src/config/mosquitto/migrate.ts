import { Document, isMap, isScalar, visit } from 'yaml';
import type { ImportRequest } from '../../broker/shapes.ts';
import { OperatorError } from '../../core/errors.ts';
import { ConfigError, loadConfig } from '../load.ts';
import { escapePlaceholders } from '../secrets.ts';
import { readAccess } from './access.ts';
import { type Line, leave } from './block.ts';
import { readBridges } from './bridges.ts';
import { MosquittoConf } from './conf-file.ts';
import { readLimits } from './limits.ts';
import { readListeners } from './listeners.ts';
import { reasonToLeave } from './options.ts';

export interface Migration {
  /** A valid bridge.yaml. */
  yaml: string;
  logins: ImportRequest | undefined;
  /** Each line that was left behind or changed, and then the general remarks. */
  notes: string[];
}

function toYaml(config: object): string {
  const document = new Document(config, { aliasDuplicateObjects: false });
  document.commentBefore = ' Made from mosquitto.conf by `edgebridge migrate`.';
  visit(document, {
    Pair(_, { key, value }) {
      if (isMap(value) && isScalar(key) && ['from', 'to', 'will', 'birth'].includes(String(key.value)))
        value.flow = true;
    },
    Scalar(place, scalar) {
      if (place === 'key' || typeof scalar.value !== 'string') return;
      if (/[^\w./:-]/.test(scalar.value)) scalar.type = 'QUOTE_DOUBLE';
      scalar.value = escapePlaceholders(scalar.value);
    },
  });
  return document.toString({ lineWidth: 0 });
}

function noteOn({ file, number, key, carried, note }: Line): string[] {
  if (carried && !note) return [];
  return [`${file}:${number}: ${key}: ${carried ? 'changed' : 'left behind'}: ${note ?? reasonToLeave(key)}`];
}

/** Turns mosquitto.conf into the equal bridge.yaml. What cannot be carried over is closed, never opened. */
export async function migrate(
  file: string,
  options: { root?: string | undefined; importing: boolean },
): Promise<Migration> {
  const conf = new MosquittoConf(file, options.root);
  conf.global.takeFlag('per_listener_settings');
  const listeners = readListeners(conf);
  const { settings, logins, notes } = readAccess(conf, listeners);
  const { remotes, flows } = readBridges(conf);
  const hasPlain = listeners.some(({ key }) => key === 'listen');
  const broker = {
    ...(!hasPlain && { listen: 'off' }),
    ...Object.fromEntries(listeners.map(({ key, address }) => [key, address])),
    tls: listeners.find(({ tls }) => tls)?.tls,
    ...settings,
    ...readLimits(conf.global, listeners),
  };
  if (conf.listeners.length === 0 && listeners[0] && !listeners[0].head)
    notes.push(
      'The file has no listener, so only this machine can connect. For devices, set broker.listen to 0.0.0.0:1883, remove allow_anonymous, and add logins.',
    );
  for (const line of options.importing ? [] : (logins?.lines ?? []))
    leave(line, 'give --state-dir to import the logins');

  const yaml = toYaml({ broker, ...(remotes.size > 0 && { remotes, flows }) });
  await loadConfig(yaml, { file: 'the new config', secrets: 'skip' }).catch((error: unknown) => {
    if (!(error instanceof ConfigError)) throw error;
    const causes = error.problems.map(({ message }) => message);
    throw new OperatorError([`${file} has settings that the gateway refuses:`, ...causes].join('\n'), { exitCode: 2 });
  });
  return { yaml, logins: logins?.request, notes: [...conf.lines.flatMap(noteOn), ...notes] };
}
