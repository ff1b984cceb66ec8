import type { Message } from '../../core/message.ts';
import type { Access } from '../../http/endpoint.ts';
import { DEFAULT_STREAM_SETTINGS } from '../../stream/settings.ts';
import type { Stream } from '../../stream/stream.ts';
import type { Streams } from '../../stream/streams.ts';
import type { RecentTopics } from './recent-topics.ts';
import { type Board, boardStream, FEED_STREAM, LATEST_HEADER, OUTDATED } from './shapes.ts';

const SETTINGS = {
  ...DEFAULT_STREAM_SETTINGS,
  // Short, so that a screen looks stale within seconds of losing the gateway.
  heartbeat_interval: 2000,
  // A screen reads the latest values from the API whenever it connects or misses something.
  snapshot_max_subjects: 0,
  replay_buffer_size: 256 * 1024,
};

/** Records each message, and passes it to the console's and the boards' streams while they have readers. */
export class Feed {
  readonly #streams: Streams;
  readonly #topics: RecentTopics;
  readonly #everything: Stream;
  readonly #boards = new Map<string, { stream: Stream; subjects: Set<string> }>();
  #boardsBySubject = new Map<string, Stream[]>();

  constructor(streams: Streams, topics: RecentTopics) {
    this.#streams = streams;
    this.#topics = topics;
    this.#everything = this.#open(FEED_STREAM, 'admin');
  }

  take(message: Message): void {
    const isLatest = this.#topics.record(message);
    let noted: Message | undefined;
    if (this.#everything.readerCount > 0) {
      noted = this.#withNote(message, isLatest);
      this.#everything.publish(noted);
    }
    const boards = this.#boardsBySubject.size > 0 ? this.#boardsBySubject.get(message.subject) : undefined;
    if (!boards || !isLatest) return;
    for (const stream of boards) if (stream.readerCount > 0) stream.publish(noted ?? this.#withNote(message, true));
  }

  /** Starts the board's stream afresh, so that nothing of a removed tile can be replayed, and its screens reload. */
  async setBoard(id: string, board: Board | undefined): Promise<void> {
    const old = this.#boards.get(id)?.stream;
    if (old) await this.#streams.close(old.id, old.settings, AbortSignal.abort());
    this.#boards.delete(id);
    if (board) {
      const stream = this.#open(boardStream(id), { key: board.key });
      this.#boards.set(id, { stream, subjects: new Set(board.tiles.map((tile) => tile.subject)) });
    }
    const bySubject = new Map<string, Stream[]>();
    for (const { stream, subjects } of this.#boards.values()) {
      for (const subject of subjects) bySubject.set(subject, [...(bySubject.get(subject) ?? []), stream]);
    }
    this.#boardsBySubject = bySubject;
    this.#topics.pin(new Set(bySubject.keys()));
  }

  /** A producer's own header of that name is replaced. */
  #withNote(message: Message, isLatest: boolean): Message {
    const note = isLatest ? JSON.stringify(this.#topics.note(message.subject)) : OUTDATED;
    if (note === undefined && !(LATEST_HEADER in message.headers)) return message;
    return message.with({ headers: { ...message.headers, [LATEST_HEADER]: note ?? '' } });
  }

  #open(id: string, access: Access): Stream {
    return this.#streams.open(id, { ...SETTINGS, access });
  }
}
