import { HttpError, type Reply, type Request, wantsEventStream } from '../http/endpoint.ts';
import { acceptsGzip } from '../http/gzip.ts';
import type { OpenResponse } from '../http/open-response.ts';
import { StreamAudience } from './audience.ts';
import { StreamConnection } from './connection.ts';
import { busy } from './notices.ts';
import { StreamReader } from './reader.ts';
import { ReaderGroup } from './reader-group.ts';
import { parseFlag, parseSelection, type ReaderSelection } from './selection.ts';
import type { Stream } from './stream.ts';
import { JSON_LINES, SSE } from './wire-formats.ts';

const SSE_HEADERS = {
  'Content-Type': 'text/event-stream',
  'Cache-Control': 'no-cache',
  'X-Accel-Buffering': 'no',
  Vary: 'Origin, Accept-Encoding',
};

/** urllib3 hands over a chunk only with its closing CRLF, which uWS sends at the start of the next chunk. */
const READS_AHEAD = /^python-(requests|urllib3)\//;

export const STREAM_QUERY: Readonly<Record<string, string>> = {
  topic: 'An MQTT topic filter. Repeat it for any of several.',
  q: 'A JSON pattern that the payload must match.',
  snapshot: '1: first the latest message of each subject.',
  throttle: 'A duration: at most the newest message of each subject in each such interval.',
  group: 'A name. Readers with the same name and filters take turns.',
  last_event_id: 'Resumes after this event, as the Last-Event-ID header does.',
  ready: '1: a heartbeat marks the end of the snapshot or replay.',
  token: "A stream's key. Repeat it for several streams.",
};

/** A browser gives up for good on an error status, so it is told to come back in the stream's own language. */
export function busyReply(request: Request, reason: string): Reply {
  if (!request.wantsWebSocket && wantsEventStream(request.header('accept'))) {
    return { headers: SSE_HEADERS, body: busy(reason) };
  }
  throw new HttpError(503, reason, { 'Retry-After': '3' });
}

/**
 * The standard's EventSource asks in this way. It resumes by itself, so it needs an id even before its first message,
 * and a heartbeat gives it one unseen. Firefox ignores an id that comes with no data.
 */
const isEventSource = ({ header, wantsWebSocket }: Request): boolean =>
  !wantsWebSocket && header('cache-control') === 'no-cache';

function transportFor({ wantsWebSocket, header }: Request, streams: readonly Stream[]): Reply['transport'] {
  if (wantsWebSocket) return 'websocket';
  const allowed = streams.every(({ settings }) => settings.compress);
  return allowed && acceptsGzip(header('accept-encoding')) ? 'gzip' : undefined;
}

/** An audience and the connections that keep it. */
class Membership {
  readonly audience: StreamAudience;
  readonly streams: readonly Stream[];
  readonly #group: ReaderGroup | undefined;
  readonly #onEmpty: () => void;
  #connections = 0;

  constructor(streams: readonly Stream[], audience: StreamAudience, onEmpty: () => void) {
    this.streams = streams;
    this.audience = audience;
    this.#group = audience.selection.group === undefined ? undefined : new ReaderGroup(audience);
    this.#onEmpty = onEmpty;
    for (const stream of streams) stream.audiences.add(audience);
  }

  add(connection: StreamConnection, lastEventId: string | undefined, snapshot: boolean): void {
    this.#connections++;
    if (this.#group) {
      this.#group.add(connection, lastEventId !== undefined);
      return;
    }
    connection.reader = new StreamReader(this.audience, connection);
    connection.reader.start(lastEventId, snapshot);
  }

  remove(connection: StreamConnection): void {
    this.#connections--;
    this.#group?.remove(connection);
    if (!this.#group || this.#connections === 0) connection.reader?.stop();
    if (this.#connections > 0) return;
    for (const stream of this.streams) stream.audiences.remove(this.audience);
    this.#onEmpty();
  }
}

/** Turns requests into readers, putting equal ones into one audience. */
export class StreamSubscriptions {
  readonly #memberships = new Map<string, Membership>();

  /** `streams` are in a fixed order, and the caller is known to be allowed to read them. */
  subscribe(request: Request, streams: readonly Stream[], multiplexed: boolean): Reply {
    const { query, caller } = request;
    const selection = parseSelection(query);
    const snapshot = parseFlag(query, 'snapshot');
    const signalsReady = parseFlag(query, 'ready') || isEventSource(request);
    if (snapshot && selection.group !== undefined) {
      throw new HttpError(400, 'snapshot: a group shares its messages, so a member cannot have a snapshot');
    }
    const full = streams.find(({ readerCount, settings }) => readerCount >= settings.max_clients);
    if (full) {
      full.reportRefusal();
      return busyReply(request, 'connection limit reached');
    }
    // A browser that reconnects repeats its URL, so the header is the later word.
    const lastEventId = request.header('last-event-id') || query.get('last_event_id') || undefined;
    const readsAhead = READS_AHEAD.test(request.header('user-agent') ?? '');
    const format = request.wantsWebSocket ? JSON_LINES : SSE;
    const transport = transportFor(request, streams);
    const open = (response: OpenResponse): void => {
      const membership = this.#membership(streams, selection, multiplexed);
      const compressing = transport === 'gzip' ? 1 : 0;
      const onClose = (connection: StreamConnection): void => {
        membership.audience.compressing -= compressing;
        membership.remove(connection);
      };
      membership.audience.compressing += compressing;
      const options = { streams: membership.streams, caller, format, signalsReady, readsAhead, onClose };
      membership.add(new StreamConnection(response, options), lastEventId, snapshot);
    };
    return { headers: SSE_HEADERS, transport, open };
  }

  #membership(streams: readonly Stream[], selection: ReaderSelection, multiplexed: boolean): Membership {
    const key = JSON.stringify([multiplexed, streams.map(({ id }) => id)]) + selection.key;
    let membership = this.#memberships.get(key);
    if (!membership) {
      membership = new Membership(streams, new StreamAudience(streams, selection, multiplexed), () =>
        this.#memberships.delete(key),
      );
      this.#memberships.set(key, membership);
    }
    return membership;
  }
}
