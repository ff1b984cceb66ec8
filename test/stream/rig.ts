import { constants, gunzipSync } from 'node:zlib';
import pino from 'pino';
import { afterEach, beforeEach, vi } from 'vitest';
import { Message, type MessageInit } from '../../src/core/message.ts';
import { Metrics } from '../../src/core/metrics.ts';
import type { Request } from '../../src/http/endpoint.ts';
import type { BodyWriter, ExchangeWatcher } from '../../src/http/engine.ts';
import { GzipWriter } from '../../src/http/gzip.ts';
import { OpenResponse } from '../../src/http/open-response.ts';
import { MessageBus } from '../../src/pipeline/bus.ts';
import { DEFAULT_STREAM_SETTINGS, type StreamSettings } from '../../src/stream/settings.ts';
import { Streams } from '../../src/stream/streams.ts';
import type { Loose } from '../support/gateway-process.ts';

export type Wire = 'sse' | 'gzip' | 'websocket';

/** A peer whose socket takes as many bytes as a test allows. Like uWS, it holds the rest until the next write. */
export class Peer implements BodyWriter {
  over = false;
  watcher: ExchangeWatcher | undefined;
  room = Number.POSITIVE_INFINITY;
  writes = 0;
  wire: Wire = 'sse';
  held = Buffer.alloc(0);
  #received: Buffer[] = [];

  /** A WebSocket sends what it holds by itself, and can tell how much that is. */
  get full() {
    return this.wire === 'websocket' ? this.held.length > 0 : undefined;
  }

  end = () => this.abort();

  abort() {
    this.over = true;
  }

  write(chunk: Buffer) {
    this.writes++;
    const bytes = Buffer.concat([this.held, chunk]);
    const taken = Math.min(this.room, bytes.length);
    this.#received.push(bytes.subarray(0, taken));
    this.held = bytes.subarray(taken);
    this.room -= taken;
    return this.held.length === 0;
  }

  allow(bytes = Number.POSITIVE_INFINITY) {
    this.room = bytes;
    if (this.wire === 'websocket') this.write(Buffer.alloc(0));
    if (bytes > 0 && !this.over) this.watcher?.writable();
  }

  leave() {
    if (!this.over) this.watcher?.closed();
    this.over = true;
  }

  get bytes() {
    return Buffer.concat(this.#received);
  }

  get text() {
    const { bytes } = this;
    return (this.wire === 'gzip' ? gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH }) : bytes).toString();
  }

  /** Every complete block, with the id that a browser would then hold. */
  get blocks(): { id?: string; event?: string; data: Loose }[] {
    if (this.wire === 'websocket')
      return this.text
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    const texts = this.text.split('\n\n').slice(0, -1);
    return texts.map((text) => {
      const fields = Object.fromEntries(text.split('\n').map((line) => line.split(/: ?(.*)/s, 2)));
      return { id: fields.id, event: fields.event, data: fields.data && JSON.parse(fields.data) };
    });
  }

  get events() {
    return this.blocks.filter(({ event }) => event && event !== 'heartbeat');
  }

  /** Such as `snapshot 3`, `4` or `gap expired`. */
  get story() {
    return this.events.map(({ event, data }) =>
      event === 'message'
        ? `${data.payload.n ?? data.payload}`
        : `${event} ${data.reason ?? data.payload.n ?? data.payload}`,
    );
  }

  get lastId(): string | undefined {
    return this.blocks.findLast(({ id }) => id)?.id;
  }
}

export function useFakeTime() {
  beforeEach(() => void vi.useFakeTimers());
  afterEach(() => {
    settle(100);
    vi.useRealTimers();
  });
}

export function settle(milliseconds = 20) {
  vi.advanceTimersByTime(milliseconds);
}

/** Streams `a` and `b` with no sockets, so that a test decides exactly when each peer has room. */
export function rig(settings: Partial<StreamSettings> = {}) {
  const bus = new MessageBus();
  const streams = new Streams({ log: pino({ enabled: false }), metrics: new Metrics(), bus });
  const all = { ...DEFAULT_STREAM_SETTINGS, access: 'open' as const, ...settings };
  const open = { a: streams.open('a', all), b: streams.open('b', all) };
  return {
    ...open,
    streams,
    bus,
    publish(subject: string, value: unknown, more: Partial<MessageInit> & { to?: 'a' | 'b' } = {}) {
      open[more.to ?? 'a'].publish(new Message({ subject, payload: Buffer.from(JSON.stringify(value)), ...more }));
    },
    /** Reads `a` at its own path, unless the query names streams. */
    connect(
      parameters: string | string[][] = '',
      lastId?: string,
      room = Number.POSITIVE_INFINITY,
      wire: Wire = 'sse',
    ) {
      const query = new URLSearchParams(parameters);
      const headers: Loose = { 'last-event-id': lastId, 'cache-control': 'no-cache', 'accept-encoding': wire };
      const header = (name: string) => headers[name];
      const request = {
        query,
        header,
        wantsWebSocket: wire === 'websocket',
        caller: { refusal: () => undefined },
      } as unknown as Request;
      const reply = streams.endpointFor('a', all).handle(request);
      const peer = new Peer();
      Object.assign(peer, { room, wire });
      if (reply instanceof Promise) throw new Error('a stream answers at once');
      reply.open?.(new OpenResponse(reply.transport === 'gzip' ? new GzipWriter(peer) : peer, new Set()));
      return peer;
    },
  };
}
