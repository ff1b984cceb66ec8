// The {placeholders} of an alert's `message`.
import { parsePath } from '../../match/path.ts';
import { isPayloadField, isWildcard, mapPlaceholders, placeholdersOf, wildcardLevel } from '../../pipeline/address.ts';

export interface Facts {
  alert: string;
  subject: string;
  value: unknown;
  /** The text of each payload field that the template names. */
  quoted: Readonly<Record<string, string>> | undefined;
}

const FACTS = ['alert', 'subject', 'value'];

export const payloadFieldsIn = (template: string): string[] => placeholdersOf(template).filter(isPayloadField);

export function templateProblem(template: string, filter = ''): string | undefined {
  for (const name of placeholdersOf(template)) {
    if (isWildcard(name)) {
      if (wildcardLevel(name, filter) < 0) return `{${name}} stands for a wildcard that the topic does not have`;
    } else if (!FACTS.includes(name) && !parsePath(name)) {
      return `{${name}} is no placeholder; there are {subject}, {value}, {alert}, {+1}, {#} and {$.field}`;
    }
  }
  return undefined;
}

/** In one pass, so that braces in a value stay text. */
export function fillTemplate(template: string, facts: Facts, filter = ''): string {
  return mapPlaceholders(template, (name) => {
    if (FACTS.includes(name)) return String(facts[name as keyof Facts] ?? '');
    if (!isWildcard(name)) return facts.quoted?.[name] ?? '';
    const level = wildcardLevel(name, filter);
    return facts.subject
      .split('/')
      .slice(level, name === '#' ? undefined : level + 1)
      .join('/');
  });
}
