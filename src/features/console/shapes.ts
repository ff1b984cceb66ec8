// What the console's own API answers. No imports, so that the browser's code can use this too.

/** The built-in stream of every message that reaches the gateway, routed or not. */
export const FEED_STREAM = '$console';

export function boardStream(id: string): string {
  return `$board/${id}`;
}

export interface TopicView {
  subject: string;
  /** An age, since neither the gateway's wall clock nor the browser's can be trusted. */
  age_ms: number;
  /** The usual time between messages, or 0 if only one has been seen. */
  every_ms: number;
  /** The latest payload as text. Absent if it is binary, or too large to keep. */
  text?: string | undefined;
  bytes: number;
  /** Retained from before the gateway started. A Pi cannot tell how long it was off, so the age may be too small. */
  restored?: true | undefined;
}

/** Oldest first. A sample with empty text marks a silence. */
export type Samples = [age_ms: number, text: string][];

export interface Tile {
  subject: string;
  /** A payload path, such as `$` or `$.value`. */
  field: string;
  kind: 'chart' | 'value';
  label: string;
  unit: string;
  /** 0: judged from how often the sensor usually reports. */
  stale_after_ms: number;
}

export interface BoardContent {
  name: string;
  tiles: Tile[];
}

export interface Board extends BoardContent {
  id: string;
  key: string;
}

/** All that a board's key may read. */
export interface BoardData extends BoardContent {
  topics: (TopicView & { samples: Samples })[];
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
