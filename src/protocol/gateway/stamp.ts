// A message's time and id in one short MQTT user property, for links that are paid by the byte.
import { usableId } from '../../core/identity.ts';
import { joinId, type Message, splitId } from '../../core/message.ts';
import { mqttTextProblem } from '../../match/topic.ts';

export const STAMP_PROPERTY = '~';

const DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';
/** Enough for milliseconds until the year 2109. */
const TIME_DIGITS = 7;
const LATEST_TIME = DIGITS.length ** TIME_DIGITS - 1;
/** The time; `?` if it may be older; then a gateway's run and sequence number, or a colon and any other id. */
const STAMP = /^([\w-]{7})(\?)?(?:([\w-]{8})([\w-]{1,9})|:(.*))$/s;

export interface Stamp {
  receivedAt: number;
  ageUnknown: boolean;
  id: string | undefined;
}

function toDigits(number: number): string {
  let text = '';
  for (let rest = number; rest > 0; rest = Math.floor(rest / DIGITS.length)) text = DIGITS[rest % DIGITS.length] + text;
  return text;
}

function fromDigits(text: string): number {
  let number = 0;
  for (const digit of text) number = number * DIGITS.length + DIGITS.indexOf(digit);
  return number;
}

export function stampFor({ receivedAt, ageUnknown, id }: Message): Stamp {
  return { receivedAt, ageUnknown, id: mqttTextProblem(id) ? undefined : id };
}

export function writeStamp({ receivedAt, ageUnknown, id = '' }: Stamp): string {
  const time = toDigits(Math.min(Math.round(receivedAt), LATEST_TIME)).padStart(TIME_DIGITS, 'A');
  const parts = splitId(id);
  return `${time}${ageUnknown ? '?' : ''}${parts ? parts[0] + toDigits(parts[1]) : `:${id}`}`;
}

/** Undefined if the text is no stamp. */
export function readStamp(text: string): Stamp | undefined {
  const [, time, unknown, run, sequence = '', id] = STAMP.exec(text) ?? [];
  if (time === undefined) return undefined;
  return {
    receivedAt: fromDigits(time),
    ageUnknown: unknown !== undefined,
    id: run ? joinId(run, fromDigits(sequence)) : usableId(id),
  };
}
