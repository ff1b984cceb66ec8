import { EventFrame } from './frame.ts';

export type GapReason = 'unknown_id' | 'expired' | 'slow_reader' | 'pattern_too_costly' | 'group';

const GAP_HEAD = 'event: gap\ndata: {';

/** Spread out, so that readers who lost the gateway together do not all return together. */
export const retryDelay = (least: number): number => least + Math.floor(Math.random() * 1000);

/** `sequence` is that of the message which it stands in for, if any. */
export function gapFrame(reason: GapReason, stream?: string, sequence = 0): EventFrame {
  const buffer = Buffer.from(`${GAP_HEAD}${JSON.stringify({ reason, stream }).slice(1)}\n\n`);
  const layout = { length: buffer.length, bodyOffset: GAP_HEAD.length, payloadOffset: 0 };
  return new EventFrame(undefined, buffer, 0, sequence, layout);
}

export function busy(reason: string): string {
  const delay = retryDelay(2000);
  return `retry: ${delay}\nevent: busy\ndata: ${JSON.stringify({ reason, retry_ms: delay })}\n\n`;
}
