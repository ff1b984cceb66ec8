import type { EventFrame } from './frame.ts';

const MAX_SUBJECTS = 20_000;
const MAX_BYTES = 8 * 1024 * 1024;

/** What a throttle holds back: the newest frame of each subject of each stream. */
export class LatestFrames {
  readonly #byStream = new Map<Buffer | undefined, Map<string, EventFrame>>();
  #subjects = 0;
  #bytes = 0;

  get empty(): boolean {
    return this.#subjects === 0;
  }

  /** Past this, what is held leaves early rather than be lost. */
  get full(): boolean {
    return this.#subjects >= MAX_SUBJECTS || this.#bytes >= MAX_BYTES;
  }

  add(subject: string, frame: EventFrame): void {
    let frames = this.#byStream.get(frame.label);
    if (!frames) {
      frames = new Map();
      this.#byStream.set(frame.label, frames);
    }
    const old = frames.get(subject);
    if (!old) this.#subjects++;
    this.#bytes += frame.length - (old?.length ?? 0);
    frames.set(subject, frame.compact);
  }

  /** Empties it. The frames are in the order of their ids, so that a reader can resume after any of them. */
  take(): EventFrame[] {
    const frames = [...this.#byStream.values()].flatMap((bySubject) => [...bySubject.values()]);
    this.#byStream.clear();
    this.#subjects = this.#bytes = 0;
    return frames.sort((a, b) => a.sequence - b.sequence);
  }
}
