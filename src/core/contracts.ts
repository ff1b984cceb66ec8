import type { Message } from './message.ts';

/** Undefined means already done, so the path to a stream makes no promise. */
export type Pending = Promise<void> | undefined;

/** Where a receiver hands its messages to the routes. It outlives config reloads. */
export interface Inlet {
  /**
   * Never throws. Acknowledge the source once this is done, and never if it rejects: with a StoreFullError, or with an
   * OutageError at shutdown.
   */
  deliver(message: Message): Pending;
  /** Pending while the window is full, in messages or bytes. Stop reading from the source until it resolves. */
  room(): Pending;
  /** Pending while messages wait for room in a full store. */
  unblocked(): Pending;
  /** Asks the store to flush now, since the source is blocked on its acknowledgements. */
  hurry(): void;
  /** Stores a message that the receiver cannot route (too large, say) as a dead letter. Acknowledge as for `deliver`. */
  reject(message: Message, code: string, reason: string): Pending;
  /** Puts a retained message from an earlier run back into the snapshots of the streams that it routes to. */
  recall(message: Message): void;
  /** The routes' `max_in_flight`. */
  readonly window: number;
}

/** Whatever can fail belongs in the factory that builds a part: `start` cannot fail and waits for no uplink. */
export interface Receiver {
  start(inlet: Inlet): void;
  /** Gives `inlet.recall` its retained messages again, since a reload has changed where they go. */
  refill?(inlet: Inlet): void;
  /**
   * Takes nothing new from the moment of the call, then waits for the acknowledgements that would be lost with it.
   * `retired`: a reload removed or changed it, and the gateway goes on.
   */
  stop(deadline: AbortSignal, retired?: boolean): Promise<void>;
}

export interface Sender {
  start(): void;
  /**
   * Done once the destination has the message. Calls overlap and must reach the destination in call order; a sender
   * batches them itself. Throws or rejects with RejectedError (dead letter), OutageError (at once while the link is
   * down, and for everything outstanding when it drops) or anything else (a failed attempt of this one message).
   */
  send(message: Message, address: string, routeId: string): Pending;
  /** Streams only: keeps the message for snapshots, with no live event. */
  remember?(message: Message): void;
  /** How many sends an outbox keeps outstanding. */
  readonly window?: number;
  /** For how many milliseconds an outbox lets messages gather, on disk, before it sends them all. */
  readonly gatherFor?: number | undefined;
  /** Its messages reach the gateway's own receivers within `send`. */
  readonly republishes?: true;
  stop(deadline: AbortSignal): Promise<void>;
}

/** A connection that receivers and senders share. It starts after they do and stops after they have. */
export interface Session {
  start(): void;
  /** `retired`: a reload removed or changed this session, as opposed to the gateway shutting down. */
  stop(deadline: AbortSignal, retired: boolean): Promise<void>;
}

/** The second half of a reconfiguration whose risky half has succeeded. */
export interface Change {
  /** Swaps the new state in. All the changes of one reload commit in one tick, so no message sees half of it. */
  commit(): void;
  /** Called in the same tick, once every change has committed. The reload ends when its result settles. */
  afterCommit?(): void | Promise<void>;
  abort(): Promise<void>;
}

/** A reason why the gateway is not wholly well. Anyone may see the code; the message needs a key. */
export interface HealthCause {
  code: string;
  message: string;
}

export interface Health {
  status: 'ok' | 'degraded' | 'unhealthy' | 'not_running';
  causes: HealthCause[];
}

/** A part that lives through reloads and takes each new config in two steps, so that a bad one changes nothing. */
export interface Lifecycle<Config> {
  prepare(config: Config): Promise<Change>;
  health?(): Iterable<HealthCause>;
  stop(deadline: AbortSignal): Promise<void>;
}

/** For a `prepare` in which nothing can fail, and so nothing needs undoing. */
export function onCommit(commit: () => void): Change {
  return { commit, abort: async () => {} };
}
