import type { Message } from '../core/message.ts';

/** What a queue stores beside a message. */
export interface Note {
  /** A redriven dead letter is for the group that gave it up, and no other. */
  group?: string;
  /** The properties as an AMQP 0.9.1 publisher encoded them, in base64, where headers alone would lose their types. */
  amqp091?: string;
  /** What an AMQP 1.0 publisher encoded, in base64: the bytes ahead of the payload, or else all of them. */
  amqp10?: { before: string } | { whole: string };
}

export interface QueuedMessage {
  readonly message: Message;
  readonly note: Note | undefined;
}

/** A group's place in its queue: everything before `cursor` is settled, except what is `open`. */
export interface Position {
  cursor: number;
  /** Runs of `[first, count, deliveries, failures]`, in rising order. */
  open: [number, number, number, number][];
}

export interface GroupRecord extends Position {
  queue: string;
  group: string;
  /** Set when the group is named by an MQTT client id and ends with that client's session. */
  session?: true;
}
