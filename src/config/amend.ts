// Adds to a config's text in place, since writing the parsed file out again would change its layout.
import { isMap, isNode, isScalar, isSeq, type Node, type Pair, parseDocument, stringify } from 'yaml';
import { OperatorError } from '../core/errors.ts';
import type { AlertAmendment } from '../features/alert-access.ts';
import type { Amendment } from '../features/config-control.ts';
import { destinationsOf, removeAlert } from './amend-alerts.ts';
import { escapePlaceholders } from './secrets.ts';
import { withLineFeeds } from './source.ts';

type Edit = [start: number, end: number, text: string];

const inline = (value: unknown): string => stringify(value, { collectionStyle: 'flow', lineWidth: 0 }).trim();
const startOf = (node: Node): number => node.range?.[0] ?? 0;
const endOf = (node: Node): number => node.range?.[1] ?? 0;
const nested = (path: readonly string[], value: unknown): unknown =>
  path.reduceRight((inner: unknown, key) => ({ [key]: inner }), value);

/** Lines at the end of a block map or list, as far in as its other entries. */
function appendBlock(text: string, block: Node, value: unknown): Edit {
  const before = text.slice(0, startOf(block)).replace(/^\uFEFF/, '');
  const indent = ' '.repeat(before.length - before.lastIndexOf('\n') - 1);
  const lineEnd = text.includes('\r\n') ? '\r\n' : '\n';
  const last = text.slice(0, endOf(block)).trimEnd().length;
  const at = last + text.slice(last).search(/\r?\n|$/);
  const lines = stringify(value, { lineWidth: 0 }).trimEnd().split('\n');
  return [at, at, lines.map((line) => lineEnd + indent + line).join('')];
}

function editFor(text: string, node: unknown, path: readonly string[], item: unknown): Edit {
  const [key, ...rest] = path;
  if (isMap(node) && key !== undefined) {
    const pair = node.items.find((one: Pair) => String(one.key).toLowerCase() === key);
    if (pair) return editFor(text, pair.value, rest, item);
  }
  if ((isMap(node) && key !== undefined) || (isSeq(node) && key === undefined)) {
    if (!node.flow) return appendBlock(text, node, nested(path, item));
    const entry = inline(nested(path, item)).slice(1, -1).trim();
    return [startOf(node) + 1, startOf(node) + 1, node.items.length > 0 ? `${entry}, ` : entry];
  }
  if (isScalar(node) && node.value === null) return [startOf(node), endOf(node), ` ${inline(nested(path, item))} `];
  // GoBridge's comma-separated list.
  if (isScalar(node) && key === undefined && Array.isArray(item) && typeof item[0] === 'string')
    return [startOf(node), endOf(node), JSON.stringify(`${node.value},${item}`)];
  const line = text.slice(0, isNode(node) ? startOf(node) : 0).split('\n').length;
  throw new OperatorError(`line ${line} of the config is written in a way that cannot be added to; edit it yourself`);
}

/** `item` is a list of what to add to the list at this path, or the value of a key that is new. */
function add(text: string, path: readonly string[], item: unknown): string {
  const { contents } = parseDocument(withLineFeeds(text), { uniqueKeys: false });
  const [start, end, added] = editFor(text, contents, path, item);
  return text.slice(0, start) + added + text.slice(end);
}

function literal<Value>(value: Value): Value {
  return JSON.parse(JSON.stringify(value), (_key, part) =>
    typeof part === 'string' ? escapePlaceholders(part) : part,
  );
}

/** As written, so with its variables unfilled. */
function sourceOf(text: string, flowNumber: number): unknown {
  const valueAt = (map: object | undefined, name: string): unknown =>
    Object.entries(map ?? {}).find(([key]) => key.toLowerCase() === name)?.[1];
  const written = parseDocument(withLineFeeds(text), { uniqueKeys: false, merge: true }).toJS();
  const from = valueAt((valueAt(written, 'flows') as object[] | undefined)?.[flowNumber - 1], 'from');
  if (from === undefined) throw new OperatorError(`the config has no flow ${flowNumber}`);
  return from;
}

export function amend(original: string, amendment: Amendment & AlertAmendment): string {
  const { flow, from_as, origin, remotes, alert, to_as, without_alert } = amendment;
  let text = without_alert === undefined ? original : removeAlert(original, without_alert);
  const source = from_as === undefined ? undefined : { from: sourceOf(original, from_as) };
  if (flow) text = add(text, ['flows'], [{ ...source, ...literal(flow) }]);
  if (origin) text = add(text, ['http', 'cors_origins'], [origin]);
  for (const [name, remote] of Object.entries(remotes ?? {})) text = add(text, ['remotes', name], literal(remote));
  const shared = to_as === undefined ? undefined : { to: destinationsOf(original, to_as) };
  return alert ? add(text, ['alerts'], [{ ...literal(alert), ...shared }]) : text;
}
