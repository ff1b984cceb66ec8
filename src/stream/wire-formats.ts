import type { BatchRenderer } from './batch.ts';
import { ChunkBuilder } from './chunk-builder.ts';
import { idBounds } from './encode.ts';
import { ID_PREFIX } from './event-ids.ts';
import type { EventFrame } from './frame.ts';
import { retryDelay } from './notices.ts';

/** How a connection's events are written. */
export interface WireFormat {
  readonly render: BatchRenderer;
  /** Bytes that every client skips. */
  readonly filler: Buffer | undefined;
  opening(): string;
  heartbeat(intervalMs: number, sequence: number | undefined): string;
}

/** A snapshot event has no id: a reader that loses the connection half way must not resume from there. */
const SSE_SNAPSHOT = Buffer.from('event: snapshot\ndata: {');
const JSON_SNAPSHOT = Buffer.from('{"event":"snapshot","data":{');
const JSON_GAP = Buffer.from('{"event":"gap","data":{');
const JSON_ID = Buffer.from('{"id":"');
const JSON_MESSAGE = Buffer.from('","event":"message","data":{');
const JSON_END = Buffer.from('}\n');
const BLANK_LINE_BYTES = 2;

const eventId = (sequence: number): string => `${ID_PREFIX}${sequence}`;
const idLine = (sequence: number | undefined): string => (sequence === undefined ? '' : `id: ${eventId(sequence)}\n`);
const heartbeatData = (intervalMs: number): object => ({ ts: Date.now(), interval_ms: intervalMs });

/** Appends a frame's bytes from `from` to `to`. Those of a large frame are one chunk, which every batch shares. */
function appendPart(chunks: ChunkBuilder, frame: EventFrame, from: number, to: number): void {
  if (frame.large) chunks.appendWhole(frame.part(from, to));
  else chunks.append(frame.buffer, frame.start + from, to - from);
}

const renderSse: BatchRenderer = ({ frames, multiplexed, snapshot }) => {
  const chunks = new ChunkBuilder();
  for (const frame of frames) {
    if (!snapshot && !multiplexed) {
      appendPart(chunks, frame, 0, frame.length);
      continue;
    }
    if (snapshot && frame.label) chunks.append(SSE_SNAPSHOT);
    else chunks.append(frame.buffer, frame.start, frame.bodyOffset);
    if (multiplexed && frame.label) chunks.append(frame.label);
    appendPart(chunks, frame, frame.bodyOffset, frame.length);
  }
  return chunks.finish();
};

const renderJsonLines: BatchRenderer = ({ frames, multiplexed, snapshot }) => {
  const chunks = new ChunkBuilder();
  for (const frame of frames) {
    if (!frame.label) chunks.append(JSON_GAP);
    else if (snapshot) chunks.append(JSON_SNAPSHOT);
    else {
      chunks.append(JSON_ID);
      chunks.append(frame.buffer, ...idBounds(frame));
      chunks.append(JSON_MESSAGE);
    }
    if (multiplexed && frame.label) chunks.append(frame.label);
    appendPart(chunks, frame, frame.bodyOffset, frame.length - BLANK_LINE_BYTES);
    chunks.append(JSON_END);
  }
  return chunks.finish();
};

/** Only an event with data ends in a blank line, since some clients raise an event at every blank line. */
export const SSE: WireFormat = {
  render: renderSse,
  filler: Buffer.from(':\n'),
  opening: () => `retry: ${retryDelay(1000)}\n`,
  heartbeat: (intervalMs, sequence) =>
    `${idLine(sequence)}event: heartbeat\ndata: ${JSON.stringify(heartbeatData(intervalMs))}\n: heartbeat\n\n`,
};

/** One line of JSON for each event, which a WebSocket sends as one message. */
export const JSON_LINES: WireFormat = {
  render: renderJsonLines,
  filler: undefined,
  opening: () => '',
  heartbeat(intervalMs, sequence) {
    const id = sequence === undefined ? undefined : eventId(sequence);
    return `${JSON.stringify({ id, event: 'heartbeat', data: heartbeatData(intervalMs) })}\n`;
  },
};
