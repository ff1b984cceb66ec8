import * as z from 'zod';
import type { KeyPath } from '../../connectors/spec.ts';
import { type Reader, suggestion } from '../reader.ts';
import type { Remote } from './remotes.ts';
import { knownSettings, only, type Setting, type Settings } from './settings.ts';
import { keysOnRemote } from './transports.ts';

/** The one key that says what kind of source or destination this is. `topic` does so only if no other does. */
export function formOf(
  reader: Reader,
  settings: Settings,
  path: KeyPath,
  forms: readonly string[],
): string | undefined {
  const [form = settings.has('topic') ? 'topic' : undefined, second] = [...settings.keys()].filter(
    (key) => key !== 'topic' && forms.includes(key),
  );
  if (second) {
    const fix = path.includes('from') ? 'a flow has one source' : `write a list: [{ ${form}: … }, { ${second}: … }]`;
    reader.source.report([...path, second], `${form} and ${second} are two places; ${fix}`, 'key');
    return undefined;
  }
  const [first] = settings.keys();
  if (!form) {
    const expected = `expected one of the keys ${forms.join(', ')}${suggestion(first ?? '-'.repeat(20), forms)}`;
    reader.source.report(first ? [...path, first] : path, expected, 'key');
  }
  return form;
}

/** The transport's options among these settings. The keys of the form itself are left out, and the rest reported. */
export function optionsBeside(
  reader: Reader,
  settings: Settings,
  formKeys: readonly string[],
  options: ReadonlyMap<string, unknown>,
  remote?: Remote,
): Settings {
  if (remote?.guessed) return new Map();
  const advice = (key: string): string | undefined => {
    if (['steps', 'except', 'policy', 'to', 'from'].includes(key)) return 'this is a key of the flow; indent it less';
    if (!remote) return undefined;
    if (key === 'topic') return `a ${remote.transport} remote has no topics`;
    return key === 'url' || keysOnRemote(remote.transport).has(key)
      ? `write this under remotes.${remote.name}`
      : undefined;
  };
  const known = knownSettings(reader, settings, [...formKeys, ...options.keys()], advice);
  return only(known, (key) => !formKeys.includes(key));
}

export function textOf(reader: Reader, { value, path }: Setting): string | undefined {
  return reader.parse(z.string().min(1, 'this is empty'), value, path);
}

/** The items of a list, or the one value. */
export function itemsOf({ value, path }: Setting): Setting[] {
  return Array.isArray(value)
    ? value.map((item, index) => ({ value: item, path: [...path, index] }))
    : [{ value, path }];
}

/** The id of one of GoBridge's receivers or senders. Undefined once the mistake has been reported. */
export function declaredId(
  reader: Reader,
  setting: Setting,
  kind: string,
  declared: readonly { id: string | undefined }[],
): string | undefined {
  const id = textOf(reader, setting);
  const ids = declared.flatMap((part) => part.id ?? []);
  if (id === undefined || ids.includes(id)) return id;
  reader.source.report(setting.path, `there is no ${kind} "${id}"${suggestion(id, ids)}`);
  return undefined;
}
