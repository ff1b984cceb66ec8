import type { QoS } from '../../core/message.ts';
import type { Deferred } from '../../core/waiting.ts';
import type { FrameFlags } from '../../protocol/mqtt/encoded-packet.ts';
import { publicationOf } from './decoded-records.ts';
import type { Publication } from './publication.ts';

export const UNSAVED = -1;
/** What a Delivery itself takes. */
export const DELIVERY_BYTES = 144;

/** Retained messages for one subscription, which are made into deliveries one at a time. */
export interface ReplaySource {
  /** The next one to send, or undefined at the end. */
  peek(): Delivery | undefined;
  sending(delivery: Delivery): void;
  /** One that was sent at QoS 1 or 2 has been acknowledged or dropped. */
  settled(): void;
}

/** One copy of a message, for one session. */
export class Delivery implements FrameFlags {
  /** A retained message stays a record except while it is sent. Dropped once it can never be sent again. */
  source: Publication | string | undefined;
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
  /** The `$share/…` filter whose other members may be offered it instead. */
  share: string | undefined;
  /** The replay that it is part of. Among those that wait, it holds the place of that whole replay. */
  replay: ReplaySource | undefined;
  /** A queue's delivery, which the queue itself sends again if it must. */
  settled: ((accepted: boolean) => void) | undefined;

  constructor(source: Publication | string | undefined, qos: QoS, retain: boolean, identifiers?: readonly number[]) {
    this.source = source;
    this.qos = qos;
    this.retain = retain;
    this.identifiers = identifiers;
    this.weight = typeof source === 'object' ? source.weight : (source?.length ?? 0);
  }

  get publication(): Publication | undefined {
    return typeof this.source === 'string' ? publicationOf(this.source) : this.source;
  }

  get topic(): string {
    return (this.publication as Publication).message.subject;
  }

  /** It is about to wait. */
  keep(): void {
    if (typeof this.source === 'object') this.source.keep();
  }
}
