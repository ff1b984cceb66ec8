// How a message keeps its subject and id through a transport that has no field for them.

/** GoBridge's name, so that either program can be at the other end. */
export const SUBJECT_HEADER = 'gobridge.subject';
export const ID_HEADER = 'x-bridge.message-id';
/** Messages with the same value of this header stay in order. */
export const PARTITION_KEY = 'partition-key';

export const MAX_ID_LENGTH = 256;

/** A producer's id, unless it is empty or too long to be one. */
export function usableId(id: string | undefined): string | undefined {
  return id && id.length <= MAX_ID_LENGTH ? id : undefined;
}
