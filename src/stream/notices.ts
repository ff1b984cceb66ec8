import { ID_PREFIX } from './event-ids.ts';

export type GapReason = 'unknown_id' | 'expired' | 'slow_reader' | 'pattern_too_costly' | 'group';

const event = (name: string, data: object): string => `event: ${name}\ndata: ${JSON.stringify(data)}\n\n`;
const idLine = (sequence: number): string => `id: ${ID_PREFIX}${sequence}\n`;

/** Spread out, so that readers who lost the gateway together do not all return together. */
const retryDelay = (least: number): number => least + Math.floor(Math.random() * 1000);

/** A comment, which every client skips. */
export const FILLER: Buffer = Buffer.from(':\n\n');

export const opening = (): string => `retry: ${retryDelay(1000)}\n\n`;

/** Raises no event, and lets a reader resume even if it loses the connection before its first message. */
export const bookmark = (sequence: number): string => `${idLine(sequence)}\n`;

export const gap = (reason: GapReason, stream?: string): string => event('gap', { reason, stream });

export function heartbeat(intervalMs: number, sequence: number | undefined): string {
  const id = sequence === undefined ? '' : idLine(sequence);
  return `: heartbeat\n\n${id}${event('heartbeat', { ts: Date.now(), interval_ms: intervalMs })}`;
}

export function busy(reason: string): string {
  const delay = retryDelay(2000);
  return `retry: ${delay}\n${event('busy', { reason, retry_ms: delay })}`;
}
