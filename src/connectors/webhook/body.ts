// A webhook's `body`: text, JSON or a form, into which a message's values go as text.
import { parsePayload, stringifyJson } from '../../core/json.ts';
import { isRecord, member } from '../../match/path.ts';
import { compilePlaceholder, compileText, type Fill, percentEncode, piecesOf, textOf } from './template.ts';

const ENTITIES: Readonly<Record<string, string>> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' };

const ESCAPES = {
  none: String,
  /** Slack knows only these three entities. */
  html: (text: string): string => text.replace(/[&<>]/g, (character) => ENTITIES[character] as string),
  /** As Telegram's MarkdownV2 asks. */
  markdown: (text: string): string => text.replace(/[_*[\]()~`>#+\-=|{}.!\\]/g, '\\$&'),
};

export type Escape = keyof typeof ESCAPES;

export interface BodySetting {
  host: string;
  /** The Content-Type header, if one is written. */
  type: string | undefined;
  escape: Escape | undefined;
}

export interface Body {
  type: string;
  fill: Fill<string>;
}

const isForm = (type = ''): boolean => /x-www-form-urlencoded/i.test(type);

/** JSON that was written in quotes is a JSON template too. */
function structureOf(body: unknown): unknown {
  const parsed = typeof body === 'string' && /^\s*[[{]/.test(body) ? parsePayload(Buffer.from(body)) : undefined;
  return parsed ?? body;
}

export const isJsonBody = (body: unknown, type: string | undefined): boolean =>
  !isForm(type) && typeof structureOf(body) !== 'string';

export function bodyProblem(body: unknown, type: string | undefined): string | undefined {
  const structure = structureOf(body);
  if (typeof structure !== 'string')
    return isForm(type) && !isRecord(structure) ? "write a form's body as a mapping" : undefined;
  return /json/i.test(type ?? '') || /^\s*\[?\s*\{\s*"/.test(structure)
    ? 'this is not valid JSON; put each placeholder in quotes, as in { value: "{$.value}" }, which keeps its type'
    : undefined;
}

function likelyEscape(body: unknown, host: string): Escape {
  const mode = String(member(body, 'parse_mode')).toLowerCase();
  if (mode === 'html' || /(^|\.)slack\.com$/.test(host)) return 'html';
  return mode === 'markdownv2' ? 'markdown' : 'none';
}

/** The members that Slack and Telegram read markup in. */
const SHOWN_MEMBERS = ['text', 'caption'];

/** `isShown`: the service makes text of whatever it gets here, so an object's strings could become markup too. */
function compileValue(template: unknown, encode: (text: string) => string, isShown: boolean): Fill<unknown> {
  if (Array.isArray(template)) {
    const items = template.map((item) => compileValue(item, encode, isShown));
    return (message, levels) => items.map((item) => item(message, levels));
  }
  if (isRecord(template)) {
    const members = Object.entries(template).map(([name, value]) => ({
      name,
      fill: compileValue(value, encode, isShown || (typeof value === 'string' && SHOWN_MEMBERS.includes(name))),
    }));
    return (message, levels) => Object.fromEntries(members.map(({ name, fill }) => [name, fill(message, levels)]));
  }
  if (typeof template !== 'string') return () => template;
  const [before, name, after, more] = piecesOf(template);
  const isAlone = name !== undefined && !before && !after && !more;
  if (!isAlone || (isShown && encode !== ESCAPES.none)) return compileText(template, encode);
  // A placeholder that stands alone keeps its type.
  const read = compilePlaceholder(name);
  return (message, levels) => {
    const value = read(message, levels) ?? null;
    return typeof value === 'string' ? encode(value) : value;
  };
}

export function compileBody(written: unknown, { host, type, escape: chosen }: BodySetting): Body {
  const body = structureOf(written);
  const encode = ESCAPES[chosen ?? likelyEscape(body, host)];
  if (typeof body === 'string') {
    const markup = /html|xml/i.test(type ?? '') && !chosen;
    const inBody = (text: string): string =>
      markup ? text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`) : encode(text);
    return {
      type: 'text/plain; charset=utf-8',
      fill: compileText(body, isForm(type) ? (text) => percentEncode(encode(text)) : inBody),
    };
  }
  const value = compileValue(body, encode, isForm(type));
  const asForm = (fields: unknown): string =>
    Object.entries(fields as object)
      .map(([name, field]) => `${percentEncode(name)}=${percentEncode(textOf(field))}`)
      .join('&');
  const write = isForm(type) ? asForm : stringifyJson;
  return { type: 'application/json', fill: (message, levels) => write(value(message, levels)) };
}
