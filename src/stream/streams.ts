import { setTimeout as sleep } from 'node:timers/promises';
import { TimeBudget } from '../core/time-budget.ts';
import { type Endpoint, HttpError, type Reply, type Request } from '../http/endpoint.ts';
import { defaultReplayBytes, type StreamSettings } from './settings.ts';
import { Stream, type StreamContext } from './stream.ts';
import { busyReply, STREAM_QUERY, StreamSubscriptions } from './subscriptions.ts';

const MULTIPLEX_PATH = '/events';
const MAX_MULTIPLEXED = 64;
/** At shutdown, readers that are behind get this long to catch up. */
const DRAIN_MS = 1000;
const DRAIN_POLL_MS = 20;
/** Streams close before the listener does, and a browser that got a 404 in between would never try again. */
const CLOSING_MS = 10_000;
/** Events are batched once writing them as they come would take more than this share of the core. */
const WRITING_SHARE = 0.2;
const WRITING_WINDOW_MS = 50;

export interface StreamStatus {
  readonly id: string;
  /** Absent from a built-in stream. */
  readonly path: string | undefined;
  /** Whether it needs no key. */
  readonly open: boolean;
  readonly readers: number;
  readonly lagging: number;
  readonly events: number;
  readonly gaps: number;
  readonly subjects: number;
}

function statusOf({ id, settings: { path, access }, connections, counters, snapshot }: Stream): StreamStatus {
  return {
    id,
    path,
    open: access === 'open' || (typeof access === 'object' && access.key === undefined),
    readers: connections.size,
    lagging: [...connections].filter(({ reader }) => reader?.behind).length,
    events: counters.events.value,
    gaps: counters.gaps.value,
    subjects: snapshot.size,
  };
}

/** Every stream of the gateway. It lives through reloads, so that an edited sender keeps its events and readers. */
export class Streams {
  readonly endpoints: readonly Endpoint[] = [
    {
      method: 'GET',
      path: MULTIPLEX_PATH,
      // Each stream's own key is checked once the request has named it.
      access: 'own',
      yields: true,
      dashboard: true,
      summary: 'Several streams on one connection, as Server-Sent Events or a WebSocket.',
      query: { stream: 'The id of an SSE sender. Repeat it for several.', ...STREAM_QUERY },
      handle: (request) => this.#subscribe(request, request.query.getAll('stream'), true),
    },
  ];
  readonly #context: StreamContext;
  readonly #streams = new Map<string, Stream>();
  readonly #subscriptions = new StreamSubscriptions();
  /** Those with no `replay_buffer_size`. */
  readonly #sharing = new Set<Stream>();
  readonly #closedAt = new Map<string, number>();

  constructor({ log, metrics, bus }: Omit<StreamContext, 'writeBudget'>) {
    this.#context = { log, metrics, bus, writeBudget: new TimeBudget(WRITING_SHARE, WRITING_WINDOW_MS) };
  }

  /** Makes a stream, or gives the one that has this id new settings. */
  open(id: string, settings: StreamSettings): Stream {
    const stream = this.#streams.get(id) ?? new Stream(id, settings, this.#context);
    this.#streams.set(id, stream);
    stream.configure(settings);
    this.#shareMemory(stream, settings.replay_buffer_size);
    return stream;
  }

  /** Ends the stream that was opened with these settings, unless it has been opened with others since. */
  async close(id: string, settings: StreamSettings, deadline: AbortSignal): Promise<void> {
    const stream = this.#streams.get(id);
    if (stream?.settings !== settings) return;
    stream.flush();
    const giveUpAt = performance.now() + DRAIN_MS;
    const unfinished = (): boolean => [...stream.connections].some((open) => open.blocked || open.reader?.behind);
    while (unfinished() && !deadline.aborted && performance.now() < giveUpAt) await sleep(DRAIN_POLL_MS);
    if (stream.settings !== settings || this.#streams.get(id) !== stream) return;
    this.#streams.delete(id);
    this.#closedAt.set(id, performance.now());
    stream.close();
    this.#shareMemory(stream, stream.ring.capacity);
  }

  /** The endpoint at a stream's own path. */
  endpointFor(id: string, { path = MULTIPLEX_PATH, access }: StreamSettings): Endpoint {
    const alsoMultiplexes = path.replace(/\/$/, '') === MULTIPLEX_PATH;
    return {
      method: 'GET',
      path,
      access: alsoMultiplexes ? 'own' : access,
      summary: `The stream ${id}, as Server-Sent Events or a WebSocket.`,
      query: STREAM_QUERY,
      dashboard: true,
      handle: (request) => {
        const named = alsoMultiplexes ? request.query.getAll('stream') : [];
        return this.#subscribe(request, named.length > 0 ? named : [id], named.length > 0);
      },
    };
  }

  /** The settings of a stream that the config declares. */
  settingsOf(id: string): StreamSettings | undefined {
    const settings = this.#streams.get(id)?.settings;
    return settings?.path === undefined ? undefined : settings;
  }

  list(): StreamStatus[] {
    return [...this.#streams.values()].map(statusOf);
  }

  async stop(deadline: AbortSignal): Promise<void> {
    await Promise.all([...this.#streams.values()].map(({ id, settings }) => this.close(id, settings, deadline)));
  }

  #subscribe(request: Request, named: readonly string[], multiplexed: boolean): Reply {
    const ids = [...new Set(named)].sort();
    if (ids.length === 0) throw new HttpError(400, 'stream: name at least one, as in /events?stream=ID&stream=ID');
    if (ids.length > MAX_MULTIPLEXED) throw new HttpError(400, `stream: at most ${MAX_MULTIPLEXED} are allowed`);
    const streams = ids.flatMap((id) => this.#streams.get(id) ?? []);
    const missing = ids.find((id) => !this.#streams.has(id));
    if (missing !== undefined) {
      const closedAt = this.#closedAt.get(missing) ?? Number.NEGATIVE_INFINITY;
      if (performance.now() < closedAt + CLOSING_MS) return busyReply(request, 'sender is shutting down');
      throw request.caller.refusal('open') ?? new HttpError(404, `stream: there is none with the id "${missing}"`);
    }
    for (const { settings } of streams) {
      const refusal = request.caller.refusal(settings.access);
      if (refusal) throw refusal;
    }
    return this.#subscriptions.subscribe(request, streams, multiplexed);
  }

  #shareMemory(changed: Stream, ownBytes: number | undefined): void {
    const before = defaultReplayBytes(this.#sharing.size);
    if (ownBytes === undefined) this.#sharing.add(changed);
    else this.#sharing.delete(changed);
    const share = defaultReplayBytes(this.#sharing.size);
    changed.ring.capacity = ownBytes ?? share;
    if (share !== before) for (const { ring } of this.#sharing) ring.capacity = share;
  }
}
