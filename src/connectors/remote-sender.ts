import type { Pending, Sender } from '../core/contracts.ts';
import type { Message } from '../core/message.ts';
import { settledOrAborted } from '../core/waiting.ts';
import type { Dialer } from './redialer.ts';

/** The sending side of one connection. */
export interface Outlet {
  /** How many sends an outbox should keep outstanding. */
  readonly window: number;
  send(message: Message, address: string): Promise<void>;
  /** Done once all that was sent so far is answered. */
  drained(): Pending;
}

/** A sender that uses whichever outlet is open now. */
export function remoteSender(dialer: Dialer<Outlet>): Sender {
  return {
    get window(): number {
      return dialer.current?.window ?? 1;
    },
    start: () => dialer.start(),
    send: (message, address) => dialer.demand().send(message, address),
    async stop(deadline: AbortSignal): Promise<void> {
      await settledOrAborted(dialer.current?.drained(), deadline);
      await dialer.stop(deadline);
    },
  };
}
