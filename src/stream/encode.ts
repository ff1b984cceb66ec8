import { isUtf8 } from 'node:buffer';
import { viewOf } from '../core/bytes.ts';
import { documentIsJson, seen, textStart } from '../core/json-syntax.ts';
import { idOf, type Message, NO_HEADERS } from '../core/message.ts';
import { CountedSnippet, OVERRUN_BYTES, Snippet } from '../core/snippet.ts';
import { ID_PREFIX } from './event-ids.ts';
import { EventFrame } from './frame.ts';
import { putQuotedSubject } from './quoted-subjects.ts';

/** A buffer that one stream's frames fill from the front. */
export class FramePage {
  readonly label: Buffer;
  readonly buffer: Buffer;
  readonly view: DataView;
  used = 0;

  constructor(label: Buffer, buffer: Buffer) {
    this.label = label;
    this.buffer = buffer;
    this.view = viewOf(buffer);
  }
}

export interface FrameSpace {
  /** A page with room for this many bytes. */
  reserve(bytes: number): FramePage;
}

const ID_LINE = new CountedSnippet((sequence) => `id: ${ID_PREFIX}${sequence}`);
const EVENT_LINE = '\nevent: message\ndata: {';
const UNTIL_GIVEN_ID = new Snippet(`${EVENT_LINE}"id":`);
const THROUGH_OWN_ID = new CountedSnippet((sequence) => `${EVENT_LINE}"id":"${idOf(sequence)}`);
const SUBJECT = new Snippet(',"subject":');
const TIME = new CountedSnippet((time) => `,"ts":${JSON.stringify(time)}`);
const PAYLOAD = new Snippet(',"payload":');
const FRAME_END = new Snippet('}\n\n');
/** Covers the fixed text, the event id, an id of the gateway's own and the time. */
const FIXED_BYTES = 152 + OVERRUN_BYTES;
/** The longest that JSON writes one UTF-16 unit: `\u001f`. */
const BYTES_PER_UNIT = 6;
/** V8 maps fresh pages for each string over 128 KiB. A multiple of 3, so that base64 pieces join. */
const PIECE_BYTES = 48 * 1024;
const QUOTE = 0x22;
const NO_LABEL = Buffer.alloc(0);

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

function putId({ buffer, view }: FramePage, at: number, { givenId, sequence }: Message): number {
  if (givenId !== undefined) return putString(buffer, UNTIL_GIVEN_ID.put(view, at), givenId);
  const end = THROUGH_OWN_ID.put(view, at, sequence);
  buffer[end] = QUOTE;
  return end + 1;
}

/** Valid JSON has line breaks only between its tokens, where they mean nothing. */
function putWithoutLineBreaks(target: Buffer, from: number, json: Uint8Array): number {
  const [words, targetWords] = [viewOf(json), viewOf(target)];
  const { length } = json;
  let at = from;
  for (let index = 0; index < length; index++) {
    // Four bytes at a time, up to the next that is a tab or a line break.
    for (; index < length - 4; index += 4, at += 4) {
      const word = words.getInt32(index, true);
      targetWords.setInt32(at, word, true);
      const low = (word - 0x0e0e0e0e) & ~word & 0x80808080;
      if (low === 0) continue;
      const before = (31 - Math.clz32(low & -low)) >> 3;
      index += before;
      at += before;
      break;
    }
    const byte = json[index] as number;
    if (byte !== 0x0a && byte !== 0x0d) target[at++] = byte;
  }
  return at;
}

/** What goes between the quotes, with one character for each byte. Only ASCII is escaped, so UTF-8 needs no decoding. */
function stringPieces(payload: Buffer, text: boolean): string[] {
  const pieces: string[] = [];
  for (let at = 0; at < payload.length; at += PIECE_BYTES) {
    const piece = payload.toString(text ? 'latin1' : 'base64', at, at + PIECE_BYTES);
    pieces.push(text ? JSON.stringify(piece).slice(1, -1) : piece);
  }
  return pieces;
}

function putPieces(target: Buffer, from: number, pieces: readonly string[]): number {
  let at = from;
  target[at++] = QUOTE;
  for (const piece of pieces) at += target.write(piece, at, 'latin1');
  target[at++] = QUOTE;
  return at;
}

function putJson(target: Buffer, at: number, payload: Buffer): number {
  const json = textStart(payload) > 0 ? payload.subarray(textStart(payload)) : payload;
  return seen.lineBreak ? putWithoutLineBreaks(target, at, json) : putBytes(target, at, json);
}

/** Writes a message's frame, with the payload last. No message can end the data line or start another. */
export function encodeFrame(message: Message, sequence: number, space: FrameSpace): EventFrame {
  const { givenId = '', subject, headers, payload } = message;
  let extras = message.retained ? ',"retained":true' : '';
  if (message.ageUnknown) extras += ',"age_unknown":true';
  if (headers !== NO_HEADERS && Object.keys(headers).length > 0) extras += `,"headers":${JSON.stringify(headers)}`;

  let pieces: string[] | undefined;
  if (!documentIsJson(payload) || (seen.nonAscii && !isUtf8(payload))) {
    const text = isUtf8(payload);
    extras += text ? ',"encoding":"text"' : ',"encoding":"base64"';
    pieces = stringPieces(payload, text);
  }

  const payloadBytes = pieces ? pieces.reduce((sum, piece) => sum + piece.length, 0) : payload.length;
  const room = FIXED_BYTES + BYTES_PER_UNIT * (givenId.length + subject.length) + 3 * extras.length + payloadBytes;
  const page = space.reserve(room);
  const { buffer, view, used: start } = page;
  let at = ID_LINE.put(view, start, sequence);
  const bodyOffset = at + EVENT_LINE.length - start;
  at = SUBJECT.put(view, putId(page, at, message));
  at = putQuotedSubject(view, at, message) ?? putString(buffer, at, subject);
  at = TIME.put(view, at, message.receivedAt);
  if (extras) at += buffer.write(extras, at);
  at = PAYLOAD.put(view, at);
  const payloadOffset = at - start;
  at = pieces ? putPieces(buffer, at, pieces) : putJson(buffer, at, payload);
  page.used = FRAME_END.put(view, at);
  return new EventFrame(page.label, buffer, start, sequence, { length: page.used - start, bodyOffset, payloadOffset });
}

/** A frame outside any ring, with no sequence number. */
export function encodeAlone(message: Message, label: Buffer): EventFrame {
  return encodeFrame(message, 0, { reserve: (bytes) => new FramePage(label, Buffer.allocUnsafe(bytes)) });
}

/** The data of the message's event, as a stream would send it. */
export function eventJson(message: Message): string {
  const { buffer, bodyOffset, length } = encodeAlone(message, NO_LABEL);
  return buffer.toString('utf8', bodyOffset - '{'.length, length - '\n\n'.length);
}

/** Where the value of a frame's `id:` line lies in its buffer. */
export function idBounds({ start, bodyOffset }: EventFrame): [start: number, length: number] {
  const name = 'id: '.length;
  return [start + name, bodyOffset - EVENT_LINE.length - name];
}
