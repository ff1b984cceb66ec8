import { writeLimit } from '../http/open-response.ts';
import type { EventFrame } from './frame.ts';

export type BatchRenderer = (batch: FrameBatch) => readonly Buffer[];

/** Frames for one write, to any number of readers. */
export class FrameBatch {
  readonly frames: EventFrame[] = [];
  /** Whether each event names its stream. */
  readonly multiplexed: boolean;
  /** Whether the frames are sent as `snapshot` events. */
  readonly snapshot: boolean;
  /** Of the frames and their labels. */
  bytes = 0;
  readonly #limit: number;
  #rendered: { by: BatchRenderer; chunks: readonly Buffer[] }[] = [];

  constructor(multiplexed: boolean, limit = writeLimit(), snapshot = false) {
    this.multiplexed = multiplexed;
    this.snapshot = snapshot;
    this.#limit = limit;
  }

  /** False if the batch has no room for it. An empty batch takes any frame. */
  add(frame: EventFrame): boolean {
    const bytes = this.bytes + frame.length + ((this.multiplexed && frame.label?.length) || 0);
    if (bytes > this.#limit && this.frames.length > 0) return false;
    this.frames.push(frame);
    this.bytes = bytes;
    if (this.#rendered.length > 0) this.#rendered = [];
    return true;
  }

  /** All readers of one format get the same chunks, so that these are also framed and compressed only once. */
  chunks(render: BatchRenderer): readonly Buffer[] {
    for (const { by, chunks } of this.#rendered) if (by === render) return chunks;
    const chunks = render(this);
    this.#rendered.push({ by: render, chunks });
    return chunks;
  }
}
