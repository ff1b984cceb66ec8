import { stringifyJson } from '../../core/json.ts';
import type { Headers, Message, MessageInit } from '../../core/message.ts';
import { compileField } from '../../match/conditions.ts';
import { whyAbsent } from '../../match/describe.ts';

const CONTENT_TYPE = /(^|\.)content-type$/i;

/** Text stays bare, since devices expect `ON`. Empty text is quoted, or it would delete a retained message. */
export function payloadOf(value: unknown): Buffer {
  if (typeof value === 'string' && value !== '') return Buffer.from(value);
  try {
    return Buffer.from(JSON.stringify(value));
  } catch {
    // It holds a bigint.
    return Buffer.from(stringifyJson(value));
  }
}

function withoutContentType(headers: Headers): Headers {
  for (const name in headers) {
    if (CONTENT_TYPE.test(name))
      return Object.fromEntries(Object.entries(headers).filter(([other]) => !CONTENT_TYPE.test(other)));
  }
  return headers;
}

/** The message with another payload, which its old content type would describe wrongly. */
export function rewritten(message: Message, payload: Buffer, changes?: Partial<MessageInit>): Message {
  return message.with({ payload, headers: withoutContentType(message.headers), ...changes });
}

/** The reader throws if the field is absent. */
export function requiredField(field: string): (message: Message) => unknown {
  const read = compileField(field);
  return (message) => {
    const value = read(message);
    if (value === undefined) throw new Error(`it needs ${field}, but ${whyAbsent(field, message)}`);
    return value;
  };
}
