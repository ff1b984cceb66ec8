import { writeLimit } from '../http/open-response.ts';
import type { Audience } from './audience.ts';
import { type Batch, batch } from './batch.ts';
import { type Laggard, type Slice, scheduleCatchUp } from './catch-up.ts';
import { lastSequence, parseEventId } from './event-ids.ts';
import { type Frame, noticeFrame } from './frame.ts';
import { Newest } from './newest.ts';
import { type GapReason, gap } from './notices.ts';
import { type Cursor, ReplayPosition } from './replay-position.ts';
import { indexAfter } from './ring.ts';
import { selects } from './selection.ts';
import type { Stream } from './stream.ts';

/** Decoding this much of a frame counts as one step of work. */
const BYTES_PER_STEP = 16;
/** A reader that is behind is likely to block again, and would then hold its last write. */
const CATCH_UP_BYTES = 128 * 1024;

/** Where a reader's events go: one connection, or the members of a group. */
export interface Target {
  readonly blocked: boolean;
  send(batch: Batch): void;
  /** The reader has had its snapshot or replay, and is live for the first time. */
  ready(position: number): void;
}

/** Lasting frames that are still to be written. */
interface Run {
  readonly frames: readonly Frame[];
  next: number;
  /** Set for a snapshot, whose frames are not filtered yet. */
  readonly snapshotOf?: Stream;
}

/**
 * One subscription's progress. While live it is written to by its audience. While behind it is a cursor into the rings,
 * and catches up as its target takes more. Either way each event comes once, in order, or a gap says that it will not.
 */
export class Reader implements Laggard {
  heavy = false;
  /** While it is live, it has had all that it wants up to this sequence number. */
  position = 0;
  readonly audience: Audience;
  readonly #target: Target;
  #runs: Run[] | undefined;
  #position: ReplayPosition | undefined;
  /** What a throttled reader has gathered from its backlog. */
  #gathered: Newest | undefined;
  #wantsSnapshot = false;
  #snapshotsDue: readonly Cursor[] | undefined;
  #ready = false;

  constructor(audience: Audience, target: Target) {
    this.audience = audience;
    this.#target = target;
  }

  get behind(): boolean {
    return this.#position !== undefined || this.#runs !== undefined;
  }

  start(lastEventId: string | undefined, snapshot: boolean): void {
    this.#wantsSnapshot = snapshot;
    if (lastEventId === undefined && !snapshot) {
      this.#goLive();
      this.#announceReady();
      return;
    }
    const id = lastEventId === undefined ? undefined : parseEventId(lastEventId);
    const backlog = new ReplayPosition(this.audience.streams, typeof id === 'number' ? id : lastSequence());
    this.#position = backlog;
    if (typeof id === 'string') this.#announceGap('unknown_id', undefined);
    const unplaced = typeof id === 'number' ? backlog.overtaken() : backlog.cursors;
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
    this.#runs = this.#position = this.#gathered = this.#snapshotsDue = undefined;
  }

  /** From the audience, while live. */
  offer(frames: Batch): void {
    if (this.#target.blocked) {
      this.fallBehind((frames.frames[0] as Frame).sequence - 1);
      return;
    }
    this.position = (frames.frames.at(-1) as Frame).sequence;
    this.#target.send(frames);
  }

  /** From a throttled audience, while live. */
  offerThrottled(frames: readonly Frame[]): void {
    if (this.#runs || this.#target.blocked) {
      this.fallBehind((frames[0] as Frame).sequence - 1);
      return;
    }
    this.#queue({ frames, next: indexAfter(frames, this.position) });
    scheduleCatchUp(this);
  }

  fallBehind(after: number): void {
    this.audience.leave(this);
    this.#position = new ReplayPosition(this.audience.streams, Math.max(after, this.position));
    this.resume();
  }

  /** The target has room again. */
  resume(): void {
    if (this.#target.blocked) return;
    if (this.behind) scheduleCatchUp(this);
    else this.#announceReady();
  }

  pump(slice: Slice): boolean {
    if (!this.behind || this.#target.blocked) return false;
    batch.reset(this.audience.multiplexed, Math.min(writeLimit(), CATCH_UP_BYTES));
    if (this.#runs) this.#fillFromRun(this.#runs, slice);
    else if (this.#snapshotsDue) this.#queueSnapshots(this.#snapshotsDue);
    else if (this.#position) this.#fillFromBacklog(this.#position, slice);
    if (batch.frames.length > 0) this.#target.send(batch);
    if (this.#target.blocked) return false;
    if (!this.behind) this.#announceReady();
    return this.behind;
  }

  #queue(run: Run): void {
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

  #announceGap(reason: GapReason, stream: Stream | undefined): void {
    for (const affected of stream ? [stream] : this.audience.streams) affected.reportGap(reason);
    this.#queue({ frames: [noticeFrame(gap(reason, this.audience.multiplexed ? stream?.id : undefined))], next: 0 });
  }

  get #filtered(): boolean {
    const { topics, pattern } = this.audience.selection;
    return topics.length > 0 || pattern !== undefined;
  }

  /** The frame if the reader wants it, or a gap in its place if the pattern gave up. */
  #select(frame: Frame, stream: Stream, slice: Slice): Frame | undefined {
    const { selection } = this.audience;
    const before = selection.pattern?.stepsTaken ?? 0;
    const wanted = selects(selection, frame.message);
    slice.worked((selection.pattern?.stepsTaken ?? 0) - before + frame.length / BYTES_PER_STEP);
    if (wanted === undefined) return this.audience.tooCostly(stream, frame.sequence);
    return wanted ? frame : undefined;
  }

  #fillFromRun(runs: Run[], slice: Slice): void {
    const run = runs[0] as Run;
    const { frames, snapshotOf } = run;
    const filteredFrom = this.#filtered ? snapshotOf : undefined;
    while (run.next < frames.length) {
      const frame = frames[run.next] as Frame;
      const chosen = filteredFrom ? this.#select(frame, filteredFrom, slice) : frame;
      if (chosen && !batch.add(chosen, snapshotOf !== undefined && chosen === frame)) return;
      run.next++;
      if (slice.over) return;
    }
    runs.shift();
    if (runs.length === 0) this.#runs = undefined;
  }

  #fillFromBacklog(backlog: ReplayPosition, slice: Slice): void {
    const overtaken = backlog.overtaken();
    if (overtaken.length > 0) {
      this.#skipToNow(overtaken);
      return;
    }
    if (this.audience.selection.throttleMs > 0) this.#gathered ??= new Newest();
    const gathered = this.#gathered;
    const filtered = this.#filtered || gathered !== undefined;
    const finished = backlog.read((frame, stream) => {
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
    this.#position = undefined;
    this.position = lastSequence();
    this.audience.join(this);
  }

  #announceReady(): void {
    if (this.#ready) return;
    this.#ready = true;
    this.#target.ready(this.position);
  }
}
