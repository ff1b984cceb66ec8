import type { Message } from '../core/message.ts';
import { FrameBatch } from './batch.ts';
import type { TimeSlice } from './catch-up.ts';
import type { EventLog } from './event-log.ts';
import type { EventFrame } from './frame.ts';
import { LatestFrames } from './latest-frames.ts';
import type { PatternUser } from './matching-time.ts';
import { gapFrame } from './notices.ts';
import type { LiveFeed, StreamReader } from './reader.ts';
import { indexAfter } from './ring.ts';
import type { ReaderSelection } from './selection.ts';
import { Throttler } from './throttler.ts';

/** The clock is read once for this many readers. */
const READERS_PER_TURN = 32;

/** One pass over the live readers, after which all have had the frames up to `through`. */
interface Round {
  readonly readers: Iterator<StreamReader, undefined>;
  readonly through: number;
  /** The batches made so far, all for the frames up to `batchedThrough`. */
  batches: { readonly first: number; readonly batch: FrameBatch }[];
  batchedThrough: number;
}

/** The readers of the same streams with the same filters. A message is matched once for all of them. */
export class StreamAudience implements LiveFeed, PatternUser {
  readonly streams: readonly EventLog[];
  readonly selection: ReaderSelection;
  readonly multiplexed: boolean;
  /** The last event that was offered, since an index may name an audience twice. */
  offered = 0;
  lastSteps = 0;
  /** How many of its connections compress what they send. */
  compressing = 0;
  /** Those who have had everything but some pending frames. The rest read from the rings until they have. */
  readonly #live = new Set<StreamReader>();
  readonly #throttle: { held: LatestFrames; throttler: Throttler } | undefined;
  #pending: EventFrame[] = [];
  #round: Round | undefined;

  constructor(streams: readonly EventLog[], selection: ReaderSelection, multiplexed: boolean) {
    this.streams = streams;
    this.selection = selection;
    this.multiplexed = multiplexed;
    if (selection.throttleMs > 0) {
      const throttler = new Throttler(
        (now, ranAt) => ranAt + selection.throttleMs - now,
        () => this.#release(),
      );
      this.#throttle = { held: new LatestFrames(), throttler };
    }
  }

  /** How many of its readers are live. */
  get listeners(): number {
    return this.#live.size;
  }

  /** Whether live readers have been given every match so far. */
  get settled(): boolean {
    return this.#pending.length === 0 && (this.#throttle?.held.empty ?? true);
  }

  join(reader: StreamReader): void {
    this.#live.add(reader);
  }

  leave(reader: StreamReader): void {
    this.#live.delete(reader);
    if (this.#live.size > 0) return;
    this.#throttle?.throttler.cancel();
    this.#throttle?.held.take();
  }

  take(frame: EventFrame, message: Message): void {
    const throttle = this.#throttle;
    if (!throttle) {
      this.#pending.push(frame);
      return;
    }
    throttle.held.add(message.subject, frame);
    if (throttle.held.full) throttle.throttler.runNow();
    else throttle.throttler.request();
  }

  /** Stands in for a message on which the pattern gave up. */
  tooCostly(stream: EventLog, sequence: number): EventFrame {
    stream.reportGap('pattern_too_costly');
    return gapFrame('pattern_too_costly', this.multiplexed ? stream.id : undefined, sequence);
  }

  /** Leaves this event and later ones for each reader to match as it catches up, when there is time. */
  defer(sequence: number): void {
    this.flush(sequence, undefined);
    const after = (this.#throttle?.held.take()[0]?.sequence ?? sequence) - 1;
    for (const reader of this.#live) reader.fallBehind(after);
  }

  /** Gives every live reader the pending frames, at least up to `through`. False if the slice ended first. */
  flush(through: number, slice: TimeSlice | undefined): boolean {
    while (this.#pending.length > 0 && (this.#pending[0] as EventFrame).sequence <= through) {
      if (slice?.over) return false;
      const newest = (this.#pending.at(-1) as EventFrame).sequence;
      this.#round ??= { readers: this.#live.values(), through: newest, batches: [], batchedThrough: newest };
      const round = this.#round;
      // Later readers also get what has come since the round began, so that an event waits for one round and not for
      // two. That takes new batches, which would cost more than it saves if they had to be compressed again.
      if (newest > round.batchedThrough && this.compressing === 0) [round.batches, round.batchedThrough] = [[], newest];
      const finished = this.#serveTurn(round);
      slice?.readClock();
      if (!finished) continue;
      this.#pending = this.#pending.slice(indexAfter(this.#pending, round.through));
      this.#round = undefined;
    }
    return true;
  }

  /** True if there are no more readers. */
  #serveTurn(round: Round): boolean {
    for (let served = 0; served < READERS_PER_TURN; served++) {
      const reader = round.readers.next().value;
      if (!reader) return true;
      while (reader.position < round.batchedThrough && this.#live.has(reader)) {
        reader.offer(this.#batchAfter(reader.position, round));
      }
    }
    return false;
  }

  #batchAfter(position: number, { batches, batchedThrough }: Round): FrameBatch {
    const frames = this.#pending;
    const first = indexAfter(frames, position);
    for (const made of batches) if (made.first === first) return made.batch;
    const batch = new FrameBatch(this.multiplexed);
    const end = indexAfter(frames, batchedThrough);
    for (let next = first; next < end && batch.add(frames[next] as EventFrame); ) next++;
    batches.push({ first, batch });
    return batch;
  }

  #release(): void {
    const frames = this.#throttle?.held.take() ?? [];
    if (frames.length > 0) for (const reader of this.#live) reader.offerThrottled(frames);
  }
}
