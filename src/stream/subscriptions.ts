import { HttpError, type Reply, type Request, wantsEventStream } from '../http/endpoint.ts';
import type { OpenResponse } from '../http/open-response.ts';
import { Audience } from './audience.ts';
import { SseConnection } from './connection.ts';
import { Group } from './group.ts';
import { busy } from './notices.ts';
import { Reader } from './reader.ts';
import { parseFlag, parseSelection, type Selection } from './selection.ts';
import type { Stream } from './stream.ts';

const SSE_HEADERS = { 'Content-Type': 'text/event-stream', 'Cache-Control': 'no-cache', 'X-Accel-Buffering': 'no' };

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
  if (wantsEventStream(request.header('accept'))) {
    return { headers: SSE_HEADERS, body: busy(reason) };
  }
  throw new HttpError(503, reason, { 'Retry-After': '3' });
}

/** An audience and the connections that keep it. */
class Membership {
  readonly audience: Audience;
  readonly #group: Group | undefined;
  readonly #onEmpty: () => void;
  #connections = 0;

  constructor(audience: Audience, onEmpty: () => void) {
    this.audience = audience;
    this.#group = audience.selection.group === undefined ? undefined : new Group(audience);
    this.#onEmpty = onEmpty;
    for (const stream of audience.streams) stream.audiences.add(audience);
  }

  add(connection: SseConnection, lastEventId: string | undefined, snapshot: boolean): void {
    this.#connections++;
    if (this.#group) {
      this.#group.add(connection, lastEventId !== undefined);
      return;
    }
    connection.reader = new Reader(this.audience, connection);
    connection.reader.start(lastEventId, snapshot);
  }

  readonly remove = (connection: SseConnection): void => {
    this.#connections--;
    this.#group?.remove(connection);
    if (!this.#group || this.#connections === 0) connection.reader?.stop();
    if (this.#connections > 0) return;
    for (const stream of this.audience.streams) stream.audiences.remove(this.audience);
    this.#onEmpty();
  };
}

/** Turns requests into readers, putting equal ones into one audience. */
export class Subscriptions {
  readonly #memberships = new Map<string, Membership>();

  /** `streams` are in a fixed order, and the caller is known to be allowed to read them. */
  subscribe(request: Request, streams: readonly Stream[], multiplexed: boolean): Reply {
    const { query, caller } = request;
    const selection = parseSelection(query);
    const snapshot = parseFlag(query, 'snapshot');
    const signalsReady = parseFlag(query, 'ready');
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
    const open = (response: OpenResponse): void => {
      const membership = this.#membership(streams, selection, multiplexed);
      const options = {
        streams: membership.audience.streams,
        caller,
        signalsReady,
        readsAhead,
        onClose: membership.remove,
      };
      membership.add(new SseConnection(response, options), lastEventId, snapshot);
    };
    return { headers: SSE_HEADERS, open };
  }

  #membership(streams: readonly Stream[], selection: Selection, multiplexed: boolean): Membership {
    const key = JSON.stringify([multiplexed, streams.map(({ id }) => id)]) + selection.key;
    let membership = this.#memberships.get(key);
    if (!membership) {
      membership = new Membership(new Audience(streams, selection, multiplexed), () => this.#memberships.delete(key));
      this.#memberships.set(key, membership);
    }
    return membership;
  }
}
