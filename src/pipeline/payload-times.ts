// An alert has times in its payload. If it waits while the clock is set, they move as its own time does.
import type { Message } from '../core/message.ts';
import { correctStoredTime } from '../core/wall-clock.ts';

/** It holds a `clockMark`, and never leaves the gateway. */
const MARK_HEADER = 'edgebridge.since-clock';
/** Inside a JSON string the quotes would be escaped, so only members match. */
const SINCE = /(?<="since":)-?\d+/g;

/** For a JSON payload whose every `since` was read from the unconfirmed clock that has this mark. */
export function markSince(message: Message, mark: string | undefined): Message {
  return mark === undefined ? message : message.with({ headers: { ...message.headers, [MARK_HEADER]: mark } });
}

export function hasProvisionalSince({ headers }: Message): boolean {
  const mark = headers[MARK_HEADER];
  return mark !== undefined && correctStoredTime(0, mark).provisional;
}

/** The message as it should leave now. */
export function withTrueSince(message: Message): Message {
  if (message.via.length === 0 || message.headers[MARK_HEADER] === undefined) return message;
  const { [MARK_HEADER]: mark = '', ...headers } = message.headers;
  const text = message.payload.toString().replace(SINCE, (time) => String(correctStoredTime(Number(time), mark).time));
  return message.with({ headers, payload: Buffer.from(text) });
}
