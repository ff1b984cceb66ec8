import { memoize } from '../core/memoize.ts';

/** What a peer sends is ignored, but a client may send small messages to keep its connection alive. */
export const MAX_INCOMING_BYTES = 4096;
/** RFC 6455, section 7.4.1. */
export const GOING_AWAY = 1001;

const LINE_FEED = 0x0a;

/** A chunk as text messages. The first may continue one from the chunk before. */
export interface TextMessages {
  readonly parts: readonly Buffer[];
  /** Whether the last part is continued in the next chunk. */
  readonly unfinished: boolean;
}

export const messagesOf: (chunk: Buffer) => TextMessages = memoize((chunk) => {
  const parts: Buffer[] = [];
  let start = 0;
  for (let end = chunk.indexOf(LINE_FEED); end >= 0; end = chunk.indexOf(LINE_FEED, start)) {
    parts.push(chunk.subarray(start, end));
    start = end + 1;
  }
  if (start < chunk.length) parts.push(chunk.subarray(start));
  return { parts, unfinished: start < chunk.length };
});
