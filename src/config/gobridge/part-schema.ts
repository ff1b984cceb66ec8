import * as z from 'zod';
import type { PartKind, TransportSpec } from '../../connectors/spec.ts';
import { choice, identifier } from '../../core/fields.ts';
import { outboxSchema } from './stores.ts';

const sessionId = identifier().optional().describe('The session whose connection it uses. Implies `transport`.');

/** The keys that every transport shares. */
export const partKeys = {
  session: {
    id: identifier(),
    session_mode: choice('ephemeral', 'persistent', 'exclusive')
      .optional()
      .describe(
        'Whether the broker keeps messages while the gateway is away; `exclusive` is `persistent` here. Default: `persistent` for an MQTT remote with one URL, and for a session that a receiver uses.',
      ),
  },
  receiver: { id: identifier(), session_id: sessionId },
  sender: { id: identifier(), session_id: sessionId, outbox: outboxSchema.optional() },
};

/** One entry of `sessions`, `receivers` or `senders`, or undefined if the transport has no such part. */
export function partSchema(kind: PartKind, transport: string, spec: TransportSpec): z.ZodType | undefined {
  const options = spec[kind]?.options;
  const topic = kind === 'receiver' ? spec.receiver?.topic : undefined;
  if (!options) return undefined;
  return z.strictObject({
    ...partKeys[kind],
    transport: choice(transport).optional(),
    ...(topic && { topics: z.array(topic).default([]) }),
    options: options.prefault({}),
  });
}
