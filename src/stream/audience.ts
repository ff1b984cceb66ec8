import type { Message } from '../core/message.ts';
import { batch } from './batch.ts';
import { type Frame, noticeFrame } from './frame.ts';
import type { Matcher } from './matching-time.ts';
import { Newest } from './newest.ts';
import { gap } from './notices.ts';
import { Pacer } from './pacer.ts';
import type { Reader } from './reader.ts';
import { indexAfter } from './ring.ts';
import type { Selection } from './selection.ts';
import type { Stream } from './stream.ts';

/** The readers of the same streams with the same filters. A message is matched once and copied once for all of them. */
export class Audience implements Matcher {
  readonly streams: readonly Stream[];
  readonly selection: Selection;
  readonly multiplexed: boolean;
  /** The last event that was offered, since an index may name an audience twice. */
  offered = 0;
  lastSteps = 0;
  /** Those who have had everything up to the pending frames. The rest read from the rings until they have. */
  readonly #live = new Set<Reader>();
  /** Those who caught up while frames were pending, and so have had some of them. */
  readonly #joining = new Set<Reader>();
  readonly #throttle: { held: Newest; pacer: Pacer } | undefined;
  #pending: Frame[] = [];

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
    return this.#live.size + this.#joining.size > 0;
  }

  /** Whether live readers have been given every match so far. */
  get settled(): boolean {
    return this.#pending.length === 0 && (this.#throttle?.held.empty ?? true);
  }

  join(reader: Reader): void {
    (this.#pending.length > 0 ? this.#joining : this.#live).add(reader);
  }

  leave(reader: Reader): void {
    this.#live.delete(reader);
    this.#joining.delete(reader);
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
    this.flush();
    const after = (this.#throttle?.held.take()[0]?.sequence ?? sequence) - 1;
    for (const reader of this.#live) reader.fallBehind(after);
  }

  flush(): void {
    const frames = this.#pending;
    if (frames.length === 0) return;
    this.#pending = [];
    this.#write(frames, 0, this.#live);
    if (this.#joining.size === 0) return;
    for (const reader of this.#joining) {
      this.#joining.delete(reader);
      this.#live.add(reader);
      this.#write(frames, indexAfter(frames, reader.position), [reader]);
    }
  }

  #write(frames: readonly Frame[], from: number, readers: Iterable<Reader>): void {
    for (let next = from; next < frames.length; ) {
      batch.reset(this.multiplexed);
      while (next < frames.length && batch.add(frames[next] as Frame)) next++;
      for (const reader of readers) reader.offer(batch);
    }
  }

  #release(): void {
    const frames = this.#throttle?.held.take() ?? [];
    if (frames.length > 0) for (const reader of this.#live) reader.offerThrottled(frames);
  }
}
