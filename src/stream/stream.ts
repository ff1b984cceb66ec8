import type { Logger } from 'pino';
import { Gatherer } from '../core/burst.ts';
import { prepareJsonChecks } from '../core/json-syntax.ts';
import type { Message } from '../core/message.ts';
import type { Counter, Metrics } from '../core/metrics.ts';
import type { TimeBudget } from '../core/time-budget.ts';
import type { MessageBus } from '../pipeline/bus.ts';
import { type ThrottledLog, throttled } from '../platform/log.ts';
import type { StreamAudience } from './audience.ts';
import { encodeAlone } from './encode.ts';
import { nextSequence } from './event-ids.ts';
import type { EventLog } from './event-log.ts';
import { FilterIndex } from './filter-index.ts';
import { Flusher } from './flusher.ts';
import type { EventFrame } from './frame.ts';
import { MatchingTime } from './matching-time.ts';
import type { GapReason } from './notices.ts';
import { PublisherBrake } from './publisher-brake.ts';
import type { StreamReader } from './reader.ts';
import { Ring } from './ring.ts';
import type { StreamSettings } from './settings.ts';
import { SubjectSnapshot } from './snapshot.ts';

const GAP_WARNINGS: Partial<Record<GapReason, string>> = {
  slow_reader: 'a slow reader missed events',
  pattern_too_costly: "a reader's pattern was too costly for a message",
};

const LARGEST_GATHERED = 1024;

const matchingTime = new MatchingTime();

/** A connection, as its streams see it. */
export interface StreamClient {
  readonly reader: StreamReader | undefined;
  readonly blocked: boolean;
  beat(stream: Stream): void;
  /** Ends it if its caller may no longer read. */
  recheck(): void;
  end(): void;
}

/** What all streams share. */
export interface StreamContext {
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly bus: Pick<MessageBus, 'requestBrake'>;
  /** The time that may go on writing each event as it comes. */
  readonly writeBudget: TimeBudget;
}

/** The events of one SSE sender: its ring, its snapshot and whoever reads it. */
export class Stream implements EventLog {
  /** One for all streams, since a reader of several gets their events in the order of arrival. */
  static readonly #arriving = new Gatherer<{ stream: Stream; message: Message }>(({ stream, message }) =>
    stream.#append(message),
  );

  readonly id: string;
  readonly ring: Ring;
  readonly snapshot: SubjectSnapshot;
  readonly audiences = new FilterIndex<StreamAudience>();
  readonly connections = new Set<StreamClient>();
  readonly counters: Readonly<Record<'events' | 'gaps' | 'stalled' | 'refused' | 'forgotten', Counter>>;
  settings: StreamSettings;
  readonly #label: Buffer;
  readonly #log: ThrottledLog;
  readonly #metrics: Metrics;
  readonly #bus: StreamContext['bus'];
  readonly #flusher: Flusher;
  readonly #brake: PublisherBrake;
  #heartbeat: NodeJS.Timeout | undefined;

  constructor(id: string, settings: StreamSettings, { log, metrics: parentMetrics, bus, writeBudget }: StreamContext) {
    this.id = id;
    this.settings = settings;
    this.#label = Buffer.from(`"stream":${JSON.stringify(id)},`);
    this.#log = throttled(log.child({ stream: id }));
    this.ring = new Ring(this.#label, 0, nextSequence());
    this.#bus = bus;
    this.#flusher = new Flusher(writeBudget);
    this.#brake = new PublisherBrake(this.ring, () => [...this.connections].map(({ reader }) => reader));
    this.snapshot = new SubjectSnapshot(this.ring, () => {
      const first = this.counters.forgotten.value++ === 0;
      if (first)
        this.#log.warn('snapshot', {}, 'the snapshot is full; see snapshot_max_subjects and snapshot_max_size');
    });
    const metrics = parentMetrics.child({ stream: id });
    this.#metrics = metrics;
    this.counters = {
      events: metrics.counter('stream_events_total', 'Events published to the stream.'),
      gaps: metrics.counter('stream_gaps_total', 'Gap events sent to readers that missed something.'),
      stalled: metrics.counter('stream_stalled_total', 'Readers dropped for taking nothing within write_timeout.'),
      refused: metrics.counter('stream_refused_total', 'Readers turned away by max_clients.'),
      forgotten: metrics.counter('stream_snapshot_dropped_total', 'Subjects dropped from a full snapshot.'),
    };
    metrics.gauge('stream_readers', 'Connected readers.', () => this.readerCount);
    metrics.gauge('stream_replay_bytes', 'Memory that holds events for replay.', () => this.ring.bytes);
    metrics.gauge('stream_snapshot_subjects', 'Subjects in the snapshot.', () => this.snapshot.size);
  }

  get readerCount(): number {
    return this.connections.size;
  }

  /** Readers stay, but for those whose key no longer opens the stream. */
  configure(settings: StreamSettings): void {
    const retime = settings.heartbeat_interval !== this.settings.heartbeat_interval;
    this.settings = settings;
    this.snapshot.limit(settings.snapshot_max_subjects, settings.snapshot_max_size);
    if (retime && this.#heartbeat) {
      // Clients judge silence by the interval that they last heard.
      for (const connection of this.connections) connection.beat(this);
      this.#timeHeartbeats();
    }
    // After the rest of this reload, which may change the admin key or another stream of the same connection.
    queueMicrotask(() => {
      for (const connection of this.connections) connection.recheck();
    });
  }

  publish(message: Message): void {
    Stream.#arriving.add({ stream: this, message });
    // A reader's lag is counted in bytes, so it must see those of a large message at once.
    if (message.payload.length > LARGEST_GATHERED) Stream.#arriving.finish();
    // The console's own streams have no path. Their readers fetch the latest values after a gap, and slow nobody.
    const hold = this.settings.path === undefined ? undefined : this.#brake.hold();
    if (hold) this.#bus.requestBrake(hold);
  }

  #append(message: Message): void {
    this.counters.events.value++;
    if (this.connections.size === 0) {
      this.snapshot.update(message, this.ring.store(message, nextSequence()));
      return;
    }
    const frame = this.ring.append(message, nextSequence());
    this.snapshot.update(message, frame);
    this.#offer(message, frame);
    this.#flusher.offered(frame, this.ring.capacity);
    this.#brake.published(frame.length);
  }

  /** Keeps a message for snapshots, with no live event. */
  remember(message: Message): void {
    Stream.#arriving.finish();
    this.snapshot.remember(message, encodeAlone(message, this.#label));
  }

  flush(): void {
    Stream.#arriving.finish();
    this.#flusher.flushAll();
  }

  addConnection(connection: StreamClient): void {
    prepareJsonChecks();
    this.connections.add(connection);
    if (this.connections.size === 1) this.#timeHeartbeats();
  }

  removeConnection(connection: StreamClient, stalled: boolean): void {
    this.connections.delete(connection);
    if (this.connections.size === 0) this.#timeHeartbeats();
    if (!stalled) return;
    this.counters.stalled.value++;
    this.#log.warn('stalled', {}, 'dropped a slow reader that took nothing within write_timeout');
  }

  reportGap(reason: GapReason): void {
    this.counters.gaps.value++;
    const warning = GAP_WARNINGS[reason];
    if (warning) this.#log.warn(reason, {}, warning);
  }

  caughtUpBy(reader: object, bytes: number): void {
    this.#brake.caughtUpBy(reader, bytes);
  }

  reportRefusal(): void {
    this.counters.refused.value++;
    this.#log.warn('refused', { max_clients: this.settings.max_clients }, 'turned a reader away: the stream is full');
  }

  close(): void {
    this.flush();
    for (const connection of this.connections) connection.end();
    this.#metrics.dispose();
  }

  #offer(message: Message, frame: EventFrame): void {
    for (const audience of this.audiences.candidates(message)) {
      if (audience.offered === frame.sequence || audience.listeners === 0) continue;
      const { pattern } = audience.selection;
      const wanted = pattern ? matchingTime.match(pattern, message, audience) : true;
      if (wanted === 'later') {
        audience.defer(frame.sequence);
        continue;
      }
      audience.offered = frame.sequence;
      if (wanted === false) continue;
      audience.take(wanted ? frame : audience.tooCostly(this, frame.sequence), message);
      this.#flusher.add(audience);
    }
    matchingTime.messageDone();
  }

  #timeHeartbeats(): void {
    clearInterval(this.#heartbeat);
    this.#heartbeat = undefined;
    if (this.connections.size === 0) return;
    const beat = (): void => {
      for (const connection of this.connections) connection.beat(this);
    };
    this.#heartbeat = setInterval(beat, this.settings.heartbeat_interval).unref();
  }
}
