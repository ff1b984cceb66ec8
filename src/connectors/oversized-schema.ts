import type * as z from 'zod';
import { byteSize } from '../core/fields.ts';
import { SAMPLE_BYTES } from './oversized.ts';

/** `max_payload_bytes` of a receiver that skips what is larger. */
export function maxPayloadBytes(fallback: string): z.ZodPrefault<z.ZodType<number, number | string>> {
  return byteSize({ min: SAMPLE_BYTES, max: 256 << 20 })
    .prefault(fallback)
    .describe('A larger message is not read into memory. Its first 4 KiB become a dead letter.');
}
