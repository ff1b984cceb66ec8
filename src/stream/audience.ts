import type { Message } from '../core/message.ts';
import { batch } from './batch.ts';
import type { Slice } from './catch-up.ts';
import { type Frame, noticeFrame } from './frame.ts';
import type { Matcher } from './matching-time.ts';
import { Newest } from './newest.ts';
import { gap } from './notices.ts';
import { Pacer } from './pacer.ts';
import type { Reader } from './reader.ts';
import { indexAfter } from './ring.ts';
import type { Selection } from './selection.ts';
import type { Stream } from './stream.ts';

/** A batch is copied, and the clock read, once for this many readers. */
const READERS_PER_TURN = 64;

/** One pass over the live readers, after which all have had the frames up to `through`. */
interface Lap {
  readonly readers: Iterator<Reader, undefined>;
  readonly through: number;
  next: Reader | undefined;
}

/** The readers of the same streams with the same filters. A message is matched once for all of them. */
export class Audience implements Matcher {
  readonly streams: readonly Stream[];
  readonly selection: Selection;
  readonly multiplexed: boolean;
  /** The last event that was offered, since an index may name an audience twice. */
  offered = 0;
  lastSteps = 0;
  /** Those who have had everything but some pending frames. The rest read from the rings until they have. */
  readonly #live = new Set<Reader>();
  readonly #throttle: { held: Newest; pacer: Pacer } | undefined;
  #pending: Frame[] = [];
  #lap: Lap | undefined;

  constructor(streams: readonly Stream[], selection: Selection, multiplexed: boolean) {
    this.streams = streams;
    this.selection = selection;
    this.multiplexed = multiplexed;
    if (selection.throttleMs > 0) {
      const pacer = new Pacer(selection.throttleMs, () => this.#release());
      this.#throttle = { held: new Newest(), pacer };
    }
  }

  get listening(): boolean {
    return this.#live.size > 0;
  }

  /** Whether live readers have been given every match so far. */
  get settled(): boolean {
    return this.#pending.length === 0 && (this.#throttle?.held.empty ?? true);
  }

  join(reader: Reader): void {
    this.#live.add(reader);
  }

  leave(reader: Reader): void {
    this.#live.delete(reader);
    if (this.listening) return;
    this.#throttle?.pacer.cancel();
    this.#throttle?.held.take();
  }

  /** Takes a frame that is valid until its stream calls `flush`. */
  take(frame: Frame, message: Message): void {
    const throttle = this.#throttle;
    if (!throttle) {
      this.#pending.push(frame);
      return;
    }
    throttle.held.add(message.subject, frame);
    if (throttle.held.full) throttle.pacer.runNow();
    else throttle.pacer.request();
  }

  /** Stands in for a message on which the pattern gave up. */
  tooCostly(stream: Stream, sequence: number): Frame {
    stream.reportGap('pattern_too_costly');
    return noticeFrame(gap('pattern_too_costly', this.multiplexed ? stream.id : undefined), sequence);
  }

  /** Leaves this event and later ones for each reader to match as it catches up, when there is time. */
  defer(sequence: number): void {
    this.flush(sequence, undefined);
    const after = (this.#throttle?.held.take()[0]?.sequence ?? sequence) - 1;
    for (const reader of this.#live) reader.fallBehind(after);
  }

  /** Gives every live reader the pending frames, at least up to `through`. False if the slice ended first. */
  flush(through: number, slice: Slice | undefined): boolean {
    while (this.#pending.length > 0 && (this.#pending[0] as Frame).sequence <= through) {
      if (slice?.over) return false;
      const last = (this.#pending.at(-1) as Frame).sequence;
      this.#lap ??= { readers: this.#live.values(), through: last, next: undefined };
      this.#write(nextTurn(this.#lap), last);
      slice?.readClock();
      if (this.#lap.next) continue;
      this.#pending = this.#pending.slice(indexAfter(this.#pending, this.#lap.through));
      this.#lap = undefined;
    }
    return true;
  }

  #write(readers: readonly Reader[], last: number): void {
    const frames = this.#pending;
    const isDue = (reader: Reader): boolean => reader.position < last && this.#live.has(reader);
    for (let first = readers.find(isDue); first; first = readers.find(isDue)) {
      const { position } = first;
      batch.reset(this.multiplexed);
      for (let next = indexAfter(frames, position); next < frames.length && batch.add(frames[next] as Frame); ) next++;
      for (const reader of readers) {
        if (reader.position === position && this.#live.has(reader)) reader.offer(batch);
        if (batch.tooLarge) break;
      }
    }
  }

  #release(): void {
    const frames = this.#throttle?.held.take() ?? [];
    if (frames.length > 0) for (const reader of this.#live) reader.offerThrottled(frames);
  }
}

/** The lap's next few readers, who have all got equally far. */
function nextTurn(lap: Lap): Reader[] {
  const turn: Reader[] = [];
  let reader = lap.next ?? lap.readers.next().value;
  const position = reader?.position;
  while (reader && reader.position === position && turn.length < READERS_PER_TURN) {
    turn.push(reader);
    reader = lap.readers.next().value;
  }
  lap.next = reader;
  return turn;
}
