// What a message says in a mail.
import { payloadText } from '../../core/json.ts';
import type { Message } from '../../core/message.ts';
import { member } from '../../match/path.ts';
import { compileText, type Fill } from '../webhook/template.ts';
import type { EmailOptions } from './spec.ts';

const MAX_SUBJECT_LENGTH = 200;
const MAX_TEXT_LENGTH = 256 * 1024;

export interface Content {
  subject: string;
  text: string;
}

const cut = (text: string, most: number): string => (text.length > most ? `${text.slice(0, most)}…` : text);

/** A mail program would decode `=?…?=` in a header, and so show other text than the payload had. */
const asSubject = (text: string): string =>
  cut(text, MAX_SUBJECT_LENGTH)
    .replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]+/gu, ' ')
    .replaceAll('=?', '= ?')
    .trim();

/** Such as 2027-01-31 08:00:00 GMT+1, in this machine's zone. */
const TIME = new Intl.DateTimeFormat('sv-SE', { dateStyle: 'short', timeStyle: 'medium' });
const ZONE = new Intl.DateTimeFormat('en-GB', { timeZoneName: 'shortOffset' });
const timeOf = (time: number): string => `${TIME.format(time)} ${ZONE.formatToParts(time).at(-1)?.value}`;

/** The words of an alert, if this is one. */
function wordsOf(change: unknown): string | undefined {
  const words = member(change, 'message');
  return typeof words === 'string' && member(change, 'alert') !== undefined ? words : undefined;
}

function usualSubject(message: Message): string {
  return wordsOf(message.json())?.split('\n')[0] ?? message.subject;
}

function usualText(message: Message): string {
  const words = wordsOf(message.json());
  const changes = member(message.json(), 'changes');
  const time = timeOf(message.receivedAt);
  if (words === undefined)
    return `${message.subject} at ${time}\n${payloadText(message.payload) ?? `${message.payload.length} bytes`}`;
  if (!Array.isArray(changes)) return `${words}\n${time}`;
  // A digest's own words are cut to suit a phone. A mail has room for more.
  const left = Number(member(message.json(), 'value')) - changes.length;
  const more = left > 0 ? [`and ${left} more`] : [];
  return [usualSubject(message), time, '', ...changes.map(wordsOf), ...more].join('\n');
}

export function compileContent({ subject, body }: EmailOptions): Fill<Content> {
  const fillSubject = subject === undefined ? usualSubject : compileText(subject);
  const fillText = body === undefined ? usualText : compileText(body);
  return (message, levels) => ({
    subject: asSubject(fillSubject(message, levels)),
    text: cut(fillText(message, levels), MAX_TEXT_LENGTH),
  });
}

export function joinContents([first, ...others]: readonly [Content, ...Content[]]): Content {
  if (others.length === 0) return first;
  return {
    subject: `${others.length + 1} messages, the latest: ${others.at(-1)?.subject}`,
    text: [first, ...others].map(({ text }) => text).join('\n\n'),
  };
}
