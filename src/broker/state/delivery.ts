import type { QoS } from '../../core/message.ts';
import type { Deferred } from '../../core/waiting.ts';
import type { PublishFlags } from '../../mqtt/frame.ts';
import type { Publication } from './publication.ts';

export const UNSAVED = -1;

/** One copy of a message, for one session. */
export class Delivery implements PublishFlags {
  /** Dropped once it can never be sent again. */
  publication: Publication | undefined;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly identifiers: readonly number[] | undefined;
  /** The memory that it is charged for. */
  weight: number;
  packetId = 0;
  /** Its place in the session's log, and the size of its record there. */
  sequence: number = UNSAVED;
  storedBytes = 0;
  /** It may have been sent before. */
  dup = false;
  /** The commit that saves it. */
  commit: { done: boolean } | undefined;
  /** Its publisher waits on this until the subscriber has it or it is saved. */
  safe: Deferred | undefined;
  /** When that wait began. */
  since = 0;
  /** QoS 2: the subscriber has it, and only the handshake is left. */
  released = false;
  /** A shared subscription's way to offer it to another member. */
  reassign: ((publication: Publication) => void) | undefined;
  /** A queue's delivery, which the queue itself sends again if it must. */
  settled: ((accepted: boolean) => void) | undefined;

  constructor(publication: Publication | undefined, qos: QoS, retain: boolean, identifiers?: readonly number[]) {
    this.publication = publication;
    this.qos = qos;
    this.retain = retain;
    this.identifiers = identifiers;
    this.weight = publication?.weight ?? 0;
  }
}
