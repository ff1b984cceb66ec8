import type { Pending, Sender } from '../core/contracts.ts';
import type { Message } from '../core/message.ts';
import { settledOrAborted } from '../core/waiting.ts';
import { countGarbage } from '../platform/buffer-garbage.ts';
import type { Dialer } from './redialer.ts';

/** Drivers hold several copies of what is in flight. This much still fills 300 Mbit/s at a round trip of 50 ms. */
const WINDOW_BYTES = 2 << 20;

/** The sending side of one connection. */
export interface SendingSide {
  /** How many sends an outbox should keep outstanding. */
  readonly window: number;
  send(message: Message, address: string): Promise<void>;
  /** Done once all that was sent so far is answered. */
  drained(): Pending;
}

/** A sender that uses whichever connection is open now. */
export function remoteSender(dialer: Dialer<SendingSide>): Sender {
  let lastBytes = 0;
  return {
    get window(): number {
      return Math.min(dialer.current?.window ?? 1, Math.ceil(WINDOW_BYTES / lastBytes));
    },
    start: () => dialer.start(),
    send(message: Message, address: string): Promise<void> {
      const side = dialer.demand();
      countGarbage(message.payload.length);
      lastBytes = message.payload.length;
      return side.send(message, address);
    },
    async stop(deadline: AbortSignal): Promise<void> {
      await settledOrAborted(dialer.current?.drained(), deadline);
      await dialer.stop(deadline);
    },
  };
}
