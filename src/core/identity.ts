// How a message keeps its subject, id and time through a transport that has no field for them.
import type { Message, MessageInit } from './message.ts';

/** GoBridge's name, so that either program can be at the other end. */
export const SUBJECT_HEADER = 'gobridge.subject';
export const ID_HEADER = 'x-bridge.message-id';
/** When the first gateway received it, in milliseconds since 1970. A `?` follows if it may be older than that. */
export const TIME_HEADER = 'x-bridge.ts';
/** Messages with the same value of this header stay in order. */
export const PARTITION_KEY = 'partition-key';

export const MAX_ID_LENGTH = 256;

/** A producer's id, unless it is empty or too long to be one. */
export function usableId(id: string | undefined): string | undefined {
  return id && id.length <= MAX_ID_LENGTH ? id : undefined;
}

type Timed = Pick<MessageInit, 'receivedAt' | 'ageUnknown'>;

/** The value of `TIME_HEADER`. */
export function timeText({ receivedAt, ageUnknown }: Message): string {
  return `${Math.round(receivedAt)}${ageUnknown ? '?' : ''}`;
}

/** Undefined if the text is no value of `TIME_HEADER`. */
export function carriedTime(text: string | undefined): Timed | undefined {
  if (text === undefined || !/^\d{1,14}\??$/.test(text)) return undefined;
  return { receivedAt: Number.parseInt(text, 10), ageUnknown: text.endsWith('?') };
}
