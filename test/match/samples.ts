import { Message, type MessageInit } from '../../src/core/message.ts';

export const SEED = { seed: 1883, numRuns: 2000 };

/** A string or Buffer is the payload as it stands; anything else is sent as JSON. */
export function message(payload: unknown, init: Partial<MessageInit> = {}) {
  const raw = typeof payload === 'string' || Buffer.isBuffer(payload) ? payload : JSON.stringify(payload);
  return new Message({ subject: 'yard/probe', payload: Buffer.from(raw), ...init });
}

export function matcher(name: string, value?: unknown) {
  return { __match__: name, value };
}
