// An outbox is filed under its sender's id. So an id is made of what its own flow says, as the file spells it: never of
// a place in a list, the value of a variable or a secret.
import { createHash } from 'node:crypto';
import { isMapping } from '../reader.ts';
import { isSecretName } from '../secrets.ts';
import type { Settings } from './settings.ts';

const MAX_READABLE = 100;
const PLAIN_VALUE = /^[\w./-]{1,40}$/;
const URL_PARTS = /^(?:[a-z]+:\/\/)?(?:[^/?#]*@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?/i;
/** Query parameters that log in, such as InfluxDB's `u` and `p`. */
const LOGIN_PARAMETER = /^(u|p|code|user(name)?|.*(pass|pwd|token|key|secret|sig|auth).*)=/i;

/** The same for the same settings, in whatever order their keys are written and whatever their secrets are. */
function canonical(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(canonical);
  if (!isMapping(value)) return String(value);
  return Object.entries(value)
    .map(([key, child]) => [key.toLowerCase(), isSecretName(key) ? '' : canonical(child)])
    .sort();
}

export function digest(value: unknown): string {
  return createHash('sha256')
    .update(JSON.stringify(canonical(value)))
    .digest('hex')
    .slice(0, 8);
}

/** Text as part of an id. It has no space, and no `~`, which marks a variant. */
export function readable(text: string): string {
  const plain = text.replace(/[\s\p{Cc}~]/gu, '_');
  return plain === text && text.length <= MAX_READABLE ? text : `${plain.slice(0, MAX_READABLE - 9)}:${digest(text)}`;
}

function valueInId(value: unknown): string {
  return typeof canonical(value) === 'string' && PLAIN_VALUE.test(String(value)) ? String(value) : digest(value);
}

/** `rabbit:readings`: a remote, and the options that choose a place on it. */
export function placeId(name: string, settings: Settings, placeKeys: readonly string[]): string {
  const chosen = placeKeys.flatMap((key, index) => {
    const setting = settings.get(key);
    return setting ? `${index === 0 ? '' : `${key}=`}${valueInId(setting.value)}` : [];
  });
  return [name, ...chosen].join(':');
}

/** `central~batch=30s`: a place, and the other options that a flow has written for it. */
export function variantId(place: string, settings: Settings, placeKeys: readonly string[]): string {
  const options = [...settings]
    .filter(([key]) => key !== 'outbox' && !placeKeys.includes(key) && !isSecretName(key))
    .map(([key, { value }]) => `${key}=${valueInId(value)}`);
  return options.length === 0 ? place : `${place}~${options.sort().join()}`;
}

/** Only the host is shown, since the path of a webhook is often its secret. */
export function webhookHost(url: string): string {
  return readable(URL_PARTS.exec(url.replace(/(\$\{\w+):-[^}]*/g, '$1').replace(/\$\{file:[^}]*\//g, '${'))?.[1] ?? '');
}

export function webhookId(url: string): string {
  const [, , path, query = ''] = URL_PARTS.exec(url) ?? [];
  const parameters = query.split('&').filter((parameter) => parameter && !LOGIN_PARAMETER.test(parameter));
  return `webhook:${webhookHost(url)}:${digest([path, ...parameters.sort()])}`;
}

/** Each name stands as it is, unless it is given for different things. Then each gets a digest of its own. */
export function distinctIds(named: readonly { name: string; content: unknown }[]): string[] {
  const digests = named.map(({ content }) => digest(content));
  const byName = new Map<string, Set<string | undefined>>();
  for (const [index, { name }] of named.entries())
    byName.set(name, (byName.get(name) ?? new Set()).add(digests[index]));
  return named.map(({ name }, index) => (byName.get(name)?.size === 1 ? name : `${name}~${digests[index]}`));
}
