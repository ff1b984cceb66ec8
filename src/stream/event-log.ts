import type { GapReason } from './notices.ts';
import type { Ring } from './ring.ts';
import type { SubjectSnapshot } from './snapshot.ts';

/** A stream, as its readers see it. */
export interface EventLog {
  readonly id: string;
  readonly ring: Ring;
  readonly snapshot: SubjectSnapshot;
  reportGap(reason: GapReason): void;
  /** A reader that is behind has taken this many bytes more. */
  caughtUpBy(reader: object, bytes: number): void;
}
