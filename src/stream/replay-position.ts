import type { EventLog } from './event-log.ts';
import type { EventFrame } from './frame.ts';
import { indexAfter } from './ring.ts';

export interface Cursor {
  readonly stream: EventLog;
  /** The stream's events up to this sequence number are dealt with. */
  after: number;
}

interface Page {
  readonly cursor: Cursor;
  frames: readonly EventFrame[];
  index: number;
}

function turn(page: Page): Page {
  page.frames = page.cursor.stream.ring.pageAfter(page.cursor.after);
  page.index = indexAfter(page.frames, page.cursor.after);
  return page;
}

/** Where a reader that is behind stands in each of its streams' rings. It holds no events itself. */
export class ReplayPosition {
  readonly cursors: readonly Cursor[];

  constructor(streams: readonly EventLog[], after: number) {
    this.cursors = streams.map((stream) => ({ stream, after }));
  }

  /** The cursors whose next events are no longer held. */
  overtaken(): Cursor[] {
    return this.cursors.filter(({ stream, after }) => after < stream.ring.lostThrough);
  }

  /** Offers the held frames in the order of their ids until `take` refuses one. True if it took them all. */
  read(take: (frame: EventFrame, stream: EventLog) => boolean): boolean {
    const pages = this.cursors.map((cursor) => turn({ cursor, frames: [], index: 0 }));
    for (;;) {
      let page: Page | undefined;
      let frame: EventFrame | undefined;
      for (const other of pages) {
        const next = other.frames[other.index];
        if (!next || (frame && frame.sequence < next.sequence)) continue;
        page = other;
        frame = next;
      }
      if (!page || !frame) return true;
      if (!take(frame, page.cursor.stream)) return false;
      page.cursor.after = frame.sequence;
      if (++page.index === page.frames.length) turn(page);
    }
  }
}
