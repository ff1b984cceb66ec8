import { Message } from '../../core/message.ts';
import type { Access } from '../../http/endpoint.ts';
import { nextSequence } from '../../stream/event-ids.ts';
import { DEFAULT_STREAM_SETTINGS } from '../../stream/settings.ts';
import type { Stream } from '../../stream/stream.ts';
import type { Streams } from '../../stream/streams.ts';
import { ALERT_TOPICS } from '../alert-access.ts';
import { BOARD_ALERTS, type Board, type TileAlert } from './boards/shapes.ts';
import type { RecentTopics } from './recent-topics.ts';
import { boardStream, FEED_STREAM, LATEST_HEADER, OUTDATED } from './shapes.ts';

const SETTINGS = {
  ...DEFAULT_STREAM_SETTINGS,
  // Short, so that a screen looks stale within seconds of losing the gateway.
  heartbeat_interval: 2000,
  // A screen reads the latest values from the API whenever it connects or misses something.
  snapshot_max_subjects: 0,
  replay_buffer_size: 256 * 1024,
};

/** Alerts change in bursts. */
const ALERTS_GATHER_MS = 100;

type Shown = Pick<Board, 'key' | 'tiles'>;

interface BoardFeed {
  board: Shown;
  stream: Stream;
}

const hasReaders = ({ readerCount }: Stream): boolean => readerCount > 0;

/** Records each message, and passes it to the console's and the boards' streams while they have readers. */
export class ConsoleFeed {
  alertsOn: (board: Shown) => TileAlert[] = () => [];
  readonly #streams: Streams;
  readonly #topics: RecentTopics;
  readonly #everything: Stream;
  readonly #boards = new Map<string, BoardFeed>();
  #alertsTimer: NodeJS.Timeout | undefined;
  #boardsBySubject = new Map<string, Stream[]>();

  constructor(streams: Streams, topics: RecentTopics) {
    this.#streams = streams;
    this.#topics = topics;
    this.#everything = this.#open(FEED_STREAM, 'admin');
  }

  take(message: Message): void {
    const boards = this.#boardsBySubject.size > 0 ? this.#boardsBySubject.get(message.subject) : undefined;
    if (hasReaders(this.#everything) || boards?.some(hasReaders)) this.#show(message, boards ?? []);
    else this.#topics.recordLater(message);
    if (this.#boardsBySubject.size > 0 && message.subject.startsWith(ALERT_TOPICS))
      this.#alertsTimer ??= setTimeout(() => this.#sendAlerts(), ALERTS_GATHER_MS).unref();
  }

  /** Its screens stay connected through an edit, and read the board again. A new key ends their connections. */
  async setBoard(id: string, board: Shown | undefined): Promise<void> {
    const old = this.#boards.get(id);
    const kept = old?.board.key === board?.key ? old?.stream : undefined;
    if (old && !kept) await this.#streams.close(old.stream.id, old.stream.settings, AbortSignal.abort());
    if (board) this.#boards.set(id, { board, stream: kept ?? this.#open(boardStream(id), { key: board.key }) });
    else this.#boards.delete(id);
    if (kept) this.#announceEdit(kept);
    const bySubject = new Map<string, Stream[]>();
    for (const { stream, board: one } of this.#boards.values()) {
      for (const subject of new Set(one.tiles.map((tile) => tile.subject)))
        bySubject.set(subject, [...(bySubject.get(subject) ?? []), stream]);
    }
    this.#boardsBySubject = bySubject;
    this.#topics.pin(new Set(bySubject.keys()));
  }

  #show(message: Message, boards: readonly Stream[]): void {
    const isLatest = this.#topics.record(message);
    const noted = this.#withNote(message, isLatest);
    if (hasReaders(this.#everything)) this.#everything.publish(noted);
    if (isLatest) for (const stream of boards) if (hasReaders(stream)) stream.publish(noted);
  }

  #announceEdit(stream: Stream): void {
    const headers = { [LATEST_HEADER]: OUTDATED };
    stream.flush();
    // Nothing of a removed tile may be replayed.
    stream.ring.lostThrough = nextSequence();
    stream.publish(new Message({ subject: stream.id, payload: Buffer.from('edited'), headers }));
  }

  #sendAlerts(): void {
    this.#alertsTimer = undefined;
    for (const { board, stream } of this.#boards.values()) {
      if (!hasReaders(stream)) continue;
      const payload = Buffer.from(JSON.stringify(this.alertsOn(board)));
      stream.publish(new Message({ subject: BOARD_ALERTS, payload }));
    }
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
