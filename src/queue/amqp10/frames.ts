import { ValueChecker } from './values.ts';

export const MAX_FRAME_BYTES = 65_536;
/** Of a frame, and of the protocol. */
export const HEADER_BYTES = 8;
/** Where a frame's body starts is given in its fifth byte, in words. */
const BODY_OFFSET_AT = 4;
const WORD_BYTES = 4;

/** How many of the bytes are whole and sound frames, and what is wrong with the next, if anything is. */
export function soundFrames(bytes: Buffer, onlyOne: boolean): { length: number; fault?: unknown } {
  let length = 0;
  try {
    while (bytes.length - length >= HEADER_BYTES && !(onlyOne && length > 0)) {
      const size = bytes.readUInt32BE(length);
      if (size < HEADER_BYTES || size > MAX_FRAME_BYTES) {
        throw new Error(`a frame has ${size} bytes, and must have from ${HEADER_BYTES} to ${MAX_FRAME_BYTES}`);
      }
      if (length + size > bytes.length) break;
      const bodyAt = bytes.readUInt8(length + BODY_OFFSET_AT) * WORD_BYTES;
      if (bodyAt !== size) new ValueChecker(bytes.subarray(length, length + size)).skip(bodyAt);
      length += size;
    }
    return { length };
  } catch (fault) {
    return { length, fault };
  }
}
