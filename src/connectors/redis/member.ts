import { isUtf8 } from 'node:buffer';
import { documentIsJson, textStart } from '../../core/json-syntax.ts';
import { type Message, NO_HEADERS } from '../../core/message.ts';
import type { RedisOptions } from './config.ts';

function payloadFields(payload: Buffer, encode: RedisOptions['encode']): string {
  if (encode === 'HEX') return `"${payload.toString('hex')}","encoding":"hex"`;
  if (!isUtf8(payload)) return `"${payload.toString('base64')}","encoding":"base64"`;
  if (encode === 'JSON' && documentIsJson(payload)) return payload.toString('utf8', textStart(payload));
  return `${JSON.stringify(payload.toString())},"encoding":"text"`;
}

/**
 * A sorted set merges equal members. The id keeps equal readings apart, and since a message always gives the same
 * text, sending it again adds nothing. The id comes first because Redis orders one millisecond's members by their text.
 */
export function toMember(message: Message, encode: RedisOptions['encode']): string {
  const headers = message.headers === NO_HEADERS ? '' : `,"headers":${JSON.stringify(message.headers)}`;
  return `{"id":${JSON.stringify(message.id)},"ts":${message.receivedAt},"payload":${payloadFields(message.payload, encode)}${headers}}`;
}
