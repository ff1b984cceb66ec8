import { isUtf8 } from 'node:buffer';
import { steadyNow } from '../../core/clock.ts';
import { MAX_ID_LENGTH } from '../../core/identity.ts';
import { rawMembers } from '../../core/json-syntax.ts';
import type { Headers, MessageInit } from '../../core/message.ts';
import { parseTime } from '../../core/time.ts';
import { HttpError } from '../../http/endpoint.ts';
import { topicNameProblem } from '../../match/topic.ts';

const MAX_HEADERS = 128;
const MAX_HEADER_BYTES = 64 * 1024;
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;
const NO_BYTES = Buffer.alloc(0);
const KNOWN_MEMBERS = ['subject', 'payload', 'id', 'headers', 'expires_at', 'ts', 'encoding', 'age_unknown'];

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

function rfc3339(name: string, time: string): number {
  const wallClock = time.includes(':') ? parseTime(time) : undefined;
  if (wallClock === undefined) throw bad(`${name} must be an RFC 3339 time, such as 2030-01-31T12:00:00Z`);
  return wallClock;
}

function expiryOf(time: string | undefined): number | undefined {
  return time === undefined ? undefined : steadyNow() + rfc3339('expires_at', time) - Date.now();
}

function timeOf(raw: Buffer | undefined): number | undefined {
  if (!raw || isNull(raw)) return undefined;
  if (isString(raw)) return rfc3339('ts', JSON.parse(raw.toString()));
  const time = Math.round(Number(raw.toString()));
  // Ten digits are seconds since 1970, and more than fourteen are microseconds.
  if (time >= 0 && time < 1e14 && String(time).length !== 10) return time;
  throw bad('ts must be milliseconds since 1970 (not seconds), or an RFC 3339 time');
}

/** `encoding` is as in a stream's event, so that one gateway can post its events to another. */
function payloadOf(raw: Buffer | undefined, encoding: string | undefined): Buffer {
  if (encoding === undefined) return raw ?? NO_BYTES;
  if (encoding !== 'text' && encoding !== 'base64') throw bad('encoding must be text or base64, or absent for JSON');
  const written = text('with an encoding, payload', raw) ?? '';
  if (encoding === 'base64' && !BASE64.test(written)) throw bad('payload is not base64');
  return Buffer.from(written, encoding === 'text' ? 'utf8' : 'base64');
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
    payload: payloadOf(members.get('payload'), text('encoding', members.get('encoding'))),
    receivedAt: timeOf(members.get('ts')),
    ageUnknown: members.get('age_unknown')?.toString() === 'true',
    id,
    headers: headersOf(members.get('headers')),
    expiresAt: expiryOf(text('expires_at', members.get('expires_at'))),
  };
}
