import type { Pending } from '../core/contracts.ts';
import type { Message } from '../core/message.ts';

/** How a feature speaks in the embedded broker. */
export interface BrokerAccess {
  /** To subscribers and flows alike. The subject must be a valid topic. */
  publish(message: Message): Pending;
  /** Oldest first. */
  retained(filter: string): Iterable<Message>;
}
