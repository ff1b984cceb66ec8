import type { Pending, Sender } from '../core/contracts.ts';
import type { Message } from '../core/message.ts';
import { settledOrAborted } from '../core/waiting.ts';
import type { Dialer } from './redialer.ts';

/** The sending side of one connection. */
export interface Outlet {
  send(message: Message, address: string): Promise<void>;
  /** Done once all that was sent so far is answered. */
  drained(): Pending;
}

/** A sender that uses whichever outlet is open now. */
export function remoteSender(dialer: Dialer<Outlet>, window: number): Sender {
  return {
    window,
    start: () => dialer.start(),
    send: (message, address) => dialer.demand().send(message, address),
    async stop(deadline: AbortSignal): Promise<void> {
      await settledOrAborted(dialer.current?.drained(), deadline);
      await dialer.stop(deadline);
    },
  };
}
