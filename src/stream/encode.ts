import { isUtf8 } from 'node:buffer';
import { type Message, NO_HEADERS } from '../core/message.ts';
import { ID_PREFIX } from './event-ids.ts';
import type { Frame } from './frame.ts';
import { documentIsJson, seen, textStart } from './json-syntax.ts';

/** Where a frame goes. */
export interface FrameSpace {
  /** An empty frame with room for this many bytes. */
  reserve(bytes: number, sequence: number): Frame;
}

const ID_LINE = Buffer.from(`id: ${ID_PREFIX}`);
const EVENT_LINE = Buffer.from('\nevent: message\ndata: {');
/** Covers the fixed text, the event id and the time. */
const FIXED_BYTES = 128;
/** The longest that JSON writes one UTF-16 unit: `\u001f`. */
const BYTES_PER_UNIT = 6;
const QUOTE = 0x22;

// The text is put down byte by byte: for pieces this short, joining strings and converting them costs twice as much.
function putAscii(target: Buffer, at: number, text: string): number {
  for (let index = 0; index < text.length; index++) target[at + index] = text.charCodeAt(index);
  return at + text.length;
}

function putBytes(target: Buffer, at: number, bytes: Uint8Array): number {
  target.set(bytes, at);
  return at + bytes.length;
}

function putString(target: Buffer, at: number, text: string): number {
  target[at] = QUOTE;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code < 0x20 || code > 0x7e || code === QUOTE || code === 0x5c)
      return at + target.write(JSON.stringify(text), at);
    target[at + 1 + index] = code;
  }
  target[at + 1 + text.length] = QUOTE;
  return at + text.length + 2;
}

function putCount(target: Buffer, at: number, count: number): number {
  if (count > 0x7fff_ffff) return putAscii(target, at, String(count));
  let end = at + 1;
  for (let bound = 10; bound <= count; bound *= 10) end++;
  for (let index = end - 1, rest = count | 0; index >= at; index--, rest = (rest / 10) | 0) {
    target[index] = 0x30 + (rest % 10);
  }
  return end;
}

let lastTime = Number.NaN;
let lastTimeMember = Buffer.alloc(0);

function timeMember(time: number): Buffer {
  if (time !== lastTime) lastTimeMember = Buffer.from(`,"ts":${JSON.stringify(time)}`);
  lastTime = time;
  return lastTimeMember;
}

/** 0 for a line break. A look-up is quicker than a branch that the processor cannot foresee. */
const STAYS = new Uint8Array(256).fill(1).fill(0, 0x0a, 0x0b).fill(0, 0x0d, 0x0e);

/** Valid JSON has line breaks only between its tokens, where they mean nothing. */
function putWithoutLineBreaks(target: Buffer, from: number, json: Uint8Array): number {
  let at = from;
  for (let index = 0; index < json.length; index++) {
    const byte = json[index] as number;
    target[at] = byte;
    at += STAYS[byte] as number;
  }
  return at;
}

function putJson(target: Buffer, at: number, payload: Buffer): number {
  const json = textStart(payload) > 0 ? payload.subarray(textStart(payload)) : payload;
  return seen.lineBreak ? putWithoutLineBreaks(target, at, json) : putBytes(target, at, json);
}

/** Writes a message's frame, with the payload last. No message can end the data line or start another. */
export function encodeFrame(message: Message, sequence: number, space: FrameSpace): Frame {
  const { id, subject, headers, payload } = message;
  let extras = message.retained ? ',"retained":true' : '';
  if (headers !== NO_HEADERS && Object.keys(headers).length > 0) extras += `,"headers":${JSON.stringify(headers)}`;

  // A JSON string, with one character for each byte.
  let quoted: string | undefined;
  if (!documentIsJson(payload) || (seen.nonAscii && !isUtf8(payload))) {
    const text = isUtf8(payload);
    extras += text ? ',"encoding":"text"' : ',"encoding":"base64"';
    // Only ASCII is ever escaped, so UTF-8 need not be decoded.
    quoted = text ? JSON.stringify(payload.toString('latin1')) : `"${payload.toString('base64')}"`;
  }

  const room =
    FIXED_BYTES + BYTES_PER_UNIT * (id.length + subject.length) + 3 * extras.length + (quoted ?? payload).length;
  const frame = space.reserve(room, sequence);
  const { buffer, start } = frame;
  let at = putBytes(buffer, putCount(buffer, putBytes(buffer, start, ID_LINE), sequence), EVENT_LINE);
  frame.bodyOffset = at - start;
  at = putString(buffer, putAscii(buffer, at, '"id":'), id);
  at = putString(buffer, putAscii(buffer, at, ',"subject":'), subject);
  at = putBytes(buffer, at, timeMember(message.receivedAt));
  if (extras) at += buffer.write(extras, at);
  at = putAscii(buffer, at, ',"payload":');
  frame.payloadOffset = at - start;
  at = quoted === undefined ? putJson(buffer, at, payload) : at + buffer.write(quoted, at, 'latin1');
  frame.length = putAscii(buffer, at, '}\n\n') - start;
  return frame;
}
