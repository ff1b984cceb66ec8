// Finds an alert in a config's text.
import { isMap, isSeq, parseDocument, type YAMLMap, type YAMLSeq } from 'yaml';
import { OperatorError } from '../core/errors.ts';
import { withLineFeeds } from './source.ts';

const childOf = (node: unknown, name: string): unknown =>
  isMap(node) ? node.items.find(({ key }) => String(key).toLowerCase() === name)?.value : undefined;

function find(text: string, id: string): { list: YAMLSeq; alert: YAMLMap; written: Record<string, unknown> } {
  const document = parseDocument(withLineFeeds(text), { uniqueKeys: false, merge: true });
  const list = childOf(document.contents, 'alerts');
  const alert = isSeq(list) && list.items.find((item) => String(childOf(item, 'id')) === id);
  if (!isSeq(list) || !isMap(alert))
    throw new OperatorError(`the alert ${id} is gone, or written in a way that only you can edit; see the config`);
  return { list, alert, written: alert.toJS(document) };
}

/** As written, so with its variables unfilled. */
export function destinationsOf(text: string, id: string): unknown {
  return Object.entries(find(text, id).written).find(([key]) => key.toLowerCase() === 'to')?.[1];
}

/** Takes out the alert's own lines, and leaves every other byte. */
export function removeAlert(text: string, id: string): string {
  const { list, alert } = find(text, id);
  const [start = 0, end = 0] = alert.range ?? [];
  const before = text.slice(0, start);
  if (list.flow) return before + text.slice(end).replace(/^\s*,[ \t]*/, '');
  const dashLine = [...before.matchAll(/^ *-(?=\s)/gm)].at(-1)?.index;
  return before.slice(0, dashLine) + text.slice(text.slice(0, end).trimEnd().length).replace(/^.*(\r\n?|\n)?/, '');
}
