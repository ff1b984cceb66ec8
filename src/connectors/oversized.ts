import type { Message } from '../core/message.ts';

/** How much of a message that is too large to read is kept, as a dead letter. */
export const SAMPLE_BYTES = 4096;

export interface Unroutable {
  readonly code: string;
  readonly reason: string;
}

/** The dead letter for such a message, of which the driver may have read only the start. */
export function sampleOf(message: Message, what: string): { message: Message; refusal: Unroutable } {
  return {
    message: message.with({ payload: Buffer.from(message.payload.subarray(0, SAMPLE_BYTES)) }),
    refusal: { code: 'PAYLOAD_TRUNCATED', reason: `${what}; only the first ${SAMPLE_BYTES} bytes are kept` },
  };
}
