import { isUtf8 } from 'node:buffer';
import { steadyNow } from '../../core/clock.ts';
import { MAX_ID_LENGTH } from '../../core/identity.ts';
import { rawMembers } from '../../core/json-syntax.ts';
import type { Headers, MessageInit } from '../../core/message.ts';
import { HttpError } from '../../http/endpoint.ts';
import { topicNameProblem } from '../../match/topic.ts';

const MAX_HEADERS = 128;
const MAX_HEADER_BYTES = 64 * 1024;
const RFC_3339 = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/i;
const NO_BYTES = Buffer.alloc(0);
const KNOWN_MEMBERS = ['subject', 'payload', 'id', 'headers', 'expires_at'];

const bad = (cause: string): HttpError => new HttpError(400, cause);
const isNull = (raw: Buffer): boolean => raw[0] === 0x6e;
const isString = (raw: Buffer): boolean => raw[0] === 0x22;

export function checkedSubject(subject: string): string {
  const problem = topicNameProblem(subject);
  if (problem) throw bad(`subject cannot be used as a topic: ${problem}`);
  return subject;
}

/** Undefined if it is absent, null or empty, as Go reads it. */
function text(name: string, raw: Buffer | undefined): string | undefined {
  if (!raw || isNull(raw)) return undefined;
  if (!isString(raw)) throw bad(`${name} must be a string`);
  return JSON.parse(raw.toString()) || undefined;
}

/** A value that is not a string keeps its JSON text. GoBridge's own `x-bridge.` names cannot be set from outside. */
function headersOf(raw: Buffer | undefined): Headers | undefined {
  if (!raw || isNull(raw)) return undefined;
  if (raw.length > MAX_HEADER_BYTES) throw bad(`headers are larger than the limit of ${MAX_HEADER_BYTES} bytes`);
  const members = rawMembers(raw);
  if (!members) throw bad('headers must be an object');
  if (members.size > MAX_HEADERS) throw bad(`there are more than ${MAX_HEADERS} headers`);
  const entries = [...members]
    .filter(([name, value]) => !/^x-bridge\./i.test(name) && !isNull(value))
    .map(([name, value]) => [name, isString(value) ? JSON.parse(value.toString()) : value.toString()]);
  return Object.fromEntries(entries);
}

function expiryOf(time: string | undefined): number | undefined {
  if (time === undefined) return undefined;
  const wallClock = RFC_3339.test(time) ? Date.parse(time) : Number.NaN;
  if (Number.isNaN(wallClock)) throw bad('expires_at must be an RFC 3339 time, such as 2030-01-31T12:00:00Z');
  return steadyNow() + wallClock - Date.now();
}

/** Reads GoBridge's envelope. The payload keeps the bytes that it was written with. */
export function readEnvelope(body: Buffer): MessageInit {
  const written = isUtf8(body) ? rawMembers(body) : undefined;
  if (!written) throw bad('the body must be a JSON object, such as {"subject":"a/b","payload":1}');
  // Go, and so GoBridge, matches member names in any letter case.
  const members = new Map([...written].map(([name, value]) => [name.toLowerCase(), value]));
  const subject = text('subject', members.get('subject'));
  if (subject === undefined) throw bad('subject is required');
  const stray = members.has('payload') ? undefined : [...members.keys()].find((name) => !KNOWN_MEMBERS.includes(name));
  if (stray !== undefined)
    throw bad(`there is no payload, and "${stray.slice(0, 64)}" would be lost; put it in payload`);
  const id = text('id', members.get('id'));
  if (id && id.length > MAX_ID_LENGTH) throw bad(`id is longer than ${MAX_ID_LENGTH} characters`);
  return {
    subject: checkedSubject(subject),
    payload: members.get('payload') ?? NO_BYTES,
    id,
    headers: headersOf(members.get('headers')),
    expiresAt: expiryOf(text('expires_at', members.get('expires_at'))),
  };
}
