import { writeLimit } from '../http/open-response.ts';
import { FrameBatch } from './batch.ts';
import { type CatchUpTask, scheduleCatchUp, type TimeSlice } from './catch-up.ts';
import { lastSequence, parseEventId } from './event-ids.ts';
import type { EventLog } from './event-log.ts';
import type { EventFrame } from './frame.ts';
import { LatestFrames } from './latest-frames.ts';
import { type GapReason, gapFrame } from './notices.ts';
import { type Cursor, ReplayPosition } from './replay-position.ts';
import { indexAfter, type Ring } from './ring.ts';
import { type ReaderSelection, selects } from './selection.ts';

/** Decoding this much of a frame counts as one step of work. */
const BYTES_PER_STEP = 16;
/** A reader that is behind is likely to block again, and would then hold its last write. */
const CATCH_UP_BYTES = 128 * 1024;

/** Where a reader's events go: one connection, or the members of a group. */
export interface ReaderTarget {
  readonly blocked: boolean;
  send(batch: FrameBatch): void;
  /** The reader has had its snapshot or replay, and is live for the first time. */
  ready(position: number): void;
}

/** What a reader reads, and where it gets new events from once it has caught up. */
export interface LiveFeed {
  readonly streams: readonly EventLog[];
  readonly selection: ReaderSelection;
  readonly multiplexed: boolean;
  /** Whether live readers have been given every match so far. */
  readonly settled: boolean;
  join(reader: StreamReader): void;
  leave(reader: StreamReader): void;
  /** The gap that stands in for a message on which the pattern gave up. */
  tooCostly(stream: EventLog, sequence: number): EventFrame;
}

/** Frames that are still to be written. */
interface FrameRun {
  readonly frames: readonly EventFrame[];
  next: number;
  /** Set for a snapshot, whose frames are not filtered yet. */
  readonly snapshotOf?: EventLog;
}

/**
 * One subscription's progress. While live it is written to by its audience. While behind it is a cursor into the rings,
 * and catches up as its target takes more. Either way each event comes once, in order, or a gap says that it will not.
 */
export class StreamReader implements CatchUpTask {
  heavy = false;
  /** While it is live, it has had all that it wants up to this sequence number. */
  position = 0;
  /** When it fell behind, or last took something since. */
  servedAt = 0;
  readonly audience: LiveFeed;
  readonly #target: ReaderTarget;
  #runs: FrameRun[] | undefined;
  #replay: ReplayPosition | undefined;
  /** What a throttled reader has gathered while catching up. */
  #gathered: LatestFrames | undefined;
  #wantsSnapshot = false;
  #snapshotsDue: readonly Cursor[] | undefined;
  #ready = false;

  constructor(audience: LiveFeed, target: ReaderTarget) {
    this.audience = audience;
    this.#target = target;
  }

  get behind(): boolean {
    return this.#replay !== undefined || this.#runs !== undefined;
  }

  /** How far behind it is in a ring. 0 if it is live, or the ring has already dropped what it missed. */
  unreadBytes(ring: Ring): number {
    const cursor = this.#replay?.cursors.find(({ stream }) => stream.ring === ring);
    return cursor && cursor.after >= ring.lostThrough ? ring.bytesAfter(cursor.after) : 0;
  }

  start(lastEventId: string | undefined, snapshot: boolean): void {
    this.#wantsSnapshot = snapshot;
    if (lastEventId === undefined && !snapshot) {
      this.#goLive();
      this.#announceReady();
      return;
    }
    const id = lastEventId === undefined ? undefined : parseEventId(lastEventId);
    const replay = new ReplayPosition(this.audience.streams, typeof id === 'number' ? id : lastSequence());
    this.#replay = replay;
    if (typeof id === 'string') this.#announceGap('unknown_id', undefined);
    const unplaced = typeof id === 'number' ? replay.overtaken() : replay.cursors;
    for (const cursor of unplaced) {
      if (typeof id === 'number') this.#announceGap('expired', cursor.stream);
      // Whatever is held is news to a reader from before it. An id that means nothing may have seen any of it.
      cursor.after = id === 'unknown' ? lastSequence() : cursor.stream.ring.lostThrough;
    }
    if (snapshot) this.#snapshotsDue = unplaced;
    scheduleCatchUp(this);
  }

  stop(): void {
    this.audience.leave(this);
    this.#runs = this.#replay = this.#gathered = this.#snapshotsDue = undefined;
  }

  /** From the audience, while live. */
  offer(frames: FrameBatch): void {
    if (this.#target.blocked) {
      this.fallBehind((frames.frames[0] as EventFrame).sequence - 1);
      return;
    }
    this.position = (frames.frames.at(-1) as EventFrame).sequence;
    this.#target.send(frames);
  }

  /** From a throttled audience, while live. */
  offerThrottled(frames: readonly EventFrame[]): void {
    if (this.#runs || this.#target.blocked) {
      this.fallBehind((frames[0] as EventFrame).sequence - 1);
      return;
    }
    this.#queue({ frames, next: indexAfter(frames, this.position) });
    scheduleCatchUp(this);
  }

  fallBehind(after: number): void {
    this.audience.leave(this);
    this.servedAt = performance.now();
    this.#replay = new ReplayPosition(this.audience.streams, Math.max(after, this.position));
    this.resume();
  }

  /** The target has room again. */
  resume(): void {
    if (this.#target.blocked) return;
    if (this.behind) scheduleCatchUp(this);
    else this.#announceReady();
  }

  pump(slice: TimeSlice): boolean {
    if (!this.behind || this.#target.blocked) return false;
    const snapshot = this.#runs?.[0]?.snapshotOf !== undefined;
    const batch = new FrameBatch(this.audience.multiplexed, Math.min(writeLimit(), CATCH_UP_BYTES), snapshot);
    if (this.#runs) this.#fillFromRun(batch, this.#runs, slice);
    else if (this.#snapshotsDue) this.#queueSnapshots(this.#snapshotsDue);
    else if (this.#replay) this.#fillFromReplay(batch, this.#replay, slice);
    if (batch.frames.length > 0) {
      this.servedAt = slice.now;
      this.#target.send(batch);
      for (const stream of this.audience.streams) stream.caughtUpBy(this, batch.bytes);
    }
    if (this.#target.blocked) return false;
    if (!this.behind) this.#announceReady();
    return this.behind;
  }

  #queue(run: FrameRun): void {
    this.#runs ??= [];
    this.#runs.push(run);
  }

  #queueSnapshots(cursors: readonly Cursor[]): void {
    this.#snapshotsDue = undefined;
    for (const cursor of cursors) {
      cursor.after = lastSequence();
      this.#queue({ frames: cursor.stream.snapshot.list(), next: 0, snapshotOf: cursor.stream });
    }
  }

  #announceGap(reason: GapReason, stream: EventLog | undefined): void {
    for (const affected of stream ? [stream] : this.audience.streams) affected.reportGap(reason);
    this.#queue({ frames: [gapFrame(reason, this.audience.multiplexed ? stream?.id : undefined)], next: 0 });
  }

  get #filtered(): boolean {
    const { topics, pattern } = this.audience.selection;
    return topics.length > 0 || pattern !== undefined;
  }

  /** The frame if the reader wants it, or a gap in its place if the pattern gave up. */
  #select(frame: EventFrame, stream: EventLog, slice: TimeSlice): EventFrame | undefined {
    const { selection } = this.audience;
    const before = selection.pattern?.stepsTaken ?? 0;
    const wanted = selects(selection, frame.message);
    slice.worked((selection.pattern?.stepsTaken ?? 0) - before + frame.length / BYTES_PER_STEP);
    if (wanted === undefined) return this.audience.tooCostly(stream, frame.sequence);
    return wanted ? frame : undefined;
  }

  #fillFromRun(batch: FrameBatch, runs: FrameRun[], slice: TimeSlice): void {
    const run = runs[0] as FrameRun;
    const { frames, snapshotOf } = run;
    const filteredFrom = this.#filtered ? snapshotOf : undefined;
    while (run.next < frames.length) {
      const frame = frames[run.next] as EventFrame;
      const chosen = filteredFrom ? this.#select(frame, filteredFrom, slice) : frame;
      if (chosen && !batch.add(chosen)) return;
      run.next++;
      if (slice.over) return;
    }
    runs.shift();
    if (runs.length === 0) this.#runs = undefined;
  }

  #fillFromReplay(batch: FrameBatch, replay: ReplayPosition, slice: TimeSlice): void {
    const overtaken = replay.overtaken();
    if (overtaken.length > 0) {
      this.#skipToNow(overtaken);
      return;
    }
    if (this.audience.selection.throttleMs > 0) this.#gathered ??= new LatestFrames();
    const gathered = this.#gathered;
    const filtered = this.#filtered || gathered !== undefined;
    const finished = replay.read((frame, stream) => {
      if (slice.over || gathered?.full) return false;
      const chosen = filtered ? this.#select(frame, stream, slice) : frame;
      if (chosen) gathered?.add(frame.message.subject, chosen);
      return !chosen || gathered !== undefined || batch.add(chosen);
    });
    if (finished || gathered?.full) this.#queueGathered();
    if (finished) this.#goLive();
  }

  /** The rest of the ring would only keep a slow reader at its far end, with stale data and gap after gap. */
  #skipToNow(overtaken: readonly Cursor[]): void {
    this.#queueGathered();
    for (const cursor of overtaken) {
      this.#announceGap('slow_reader', cursor.stream);
      cursor.after = lastSequence();
    }
    if (this.#wantsSnapshot) this.#snapshotsDue = overtaken;
  }

  #queueGathered(): void {
    if (this.#gathered) this.#queue({ frames: this.#gathered.take(), next: 0 });
    this.#gathered = undefined;
  }

  #goLive(): void {
    this.#replay = undefined;
    this.position = lastSequence();
    this.audience.join(this);
  }

  #announceReady(): void {
    if (this.#ready) return;
    this.#ready = true;
    this.#target.ready(this.position);
  }
}
