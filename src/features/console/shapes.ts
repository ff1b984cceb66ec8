// What the console's own API answers. No imports, so that the browser's code can use this too.

/** The built-in stream of every message that reaches the gateway, routed or not. */
export const FEED_STREAM = '$console';

export function boardStream(id: string): string {
  return `$board/${id}`;
}

/** Of a binary payload, this many bytes are shown. */
export const MAX_SHOWN_BYTES = 24;

/** How old a value is, and how its sensor reports. */
export interface Age {
  /** An age, since neither the gateway's wall clock nor the browser's can be trusted. */
  age_ms: number;
  /** The usual time between messages, or 0 while that is unknown. */
  every_ms: number;
  /** It reports only changes, as a door contact does. */
  on_change?: true | undefined;
  /** From before the gateway started, which cannot tell how long it was off. The age may be too small. */
  restored?: true | undefined;
  /** It had waited at an outside broker. The age may be too small. */
  age_unknown?: true | undefined;
}

export interface FieldView extends Age {
  field: string;
  /** Its value as JSON, or `nan`. */
  text: string;
}

export interface LatestNote extends Age {
  /** The fields of earlier messages that the latest lacks. */
  earlier?: FieldView[] | undefined;
}

/**
 * On the console's streams, a message has this header if it alone would mislead. It holds a `LatestNote` as JSON, or
 * `OUTDATED`. A screen gets only some of a busy topic's messages, so each must tell it all.
 */
export const LATEST_HEADER = 'edgebridge.latest';
export const OUTDATED = 'outdated';

export interface TopicView extends LatestNote {
  subject: string;
  /** The latest payload as text. Absent if it is binary, or too large to keep. */
  text?: string | undefined;
  /** The first bytes of a binary one, in base64. */
  start?: string | undefined;
  bytes: number;
  /** The payload was not kept, and `text` is made from its readings. */
  from_history?: true | undefined;
}

export interface Topics {
  /** The gateway's wall clock, by which history is timed. */
  now: number;
  topics: TopicView[];
}

export interface LoginReply {
  /** Only after a login with the first-boot code, whose holder has no other way to learn it. */
  admin_key?: string | undefined;
}

export interface PatternVerdict {
  /** Null if the payload needs more work than one match may take. */
  matches: boolean | null;
  /** The first few topics whose latest payload matches. */
  subjects: string[];
}
