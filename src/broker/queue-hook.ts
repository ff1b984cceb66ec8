import type { Pending } from '../core/contracts.ts';
import type { Message } from '../core/message.ts';
import type { Login } from './logins/login.ts';

export const QUEUE_PREFIX = '$queue/';

export interface QueueSubscription {
  /** As the client wrote it. */
  readonly filter: string;
  /** `$queue/…`, with any `$share/<group>/` taken off. */
  readonly topic: string;
  readonly group: string | undefined;
  readonly userProperties: Readonly<Record<string, string>>;
}

/** One MQTT connection. */
export interface QueueClient {
  readonly id: string;
  readonly version: number;
  readonly login: Login;
  /** Its session outlives the connection. */
  readonly persistent: boolean;
  /** How many messages it may have unacknowledged. */
  readonly window: number;
  readonly hasRoom: boolean;
  /**
   * Sends at QoS 1, and only while `hasRoom`. `accepted` is false for a failure PUBACK, and for a message larger than
   * the client's Maximum Packet Size.
   */
  send(message: Message, filter: string, settled: (accepted: boolean) => void): void;
}

/** Takes the `$queue/` traffic of MQTT clients, whose access rules the broker has already checked. */
export interface QueueFrontEnd {
  /** Throws or rejects to refuse. There is no client for a will. */
  publish(client: QueueClient | undefined, message: Message): Pending;
  /** Throws to refuse. Called again for a repeated SUBSCRIBE, and for each stored one when a session resumes. */
  subscribe(client: QueueClient, subscription: QueueSubscription): void;
  unsubscribe(client: QueueClient, filter: string): void;
  /** `client.hasRoom` has become true. */
  ready(client: QueueClient): void;
  /** Whatever it had not acknowledged is forgotten. */
  disconnected(client: QueueClient): void;
  sessionEnded(clientId: string): void;
}
