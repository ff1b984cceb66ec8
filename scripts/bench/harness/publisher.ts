import { once } from 'node:events';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { generate, type IPublishPacket } from 'mqtt-packet';
import { idleDescriptor, writeNow } from '../../../src/platform/socket-internals.ts';
import { Counter, type MqttLogin, openMqtt } from './mqtt-wire.ts';
import { MARK, stampedPayload, writeStamp } from './stamp.ts';

/** Node's timers are this coarse, which is the load's fault and not the server's. */
const TICK_MS = 1;
const MAX_WRITE_BYTES = 256 << 10;
const outgoing = Buffer.allocUnsafe(8 * MAX_WRITE_BYTES);

export interface Sample {
  topic: string;
  payload: Buffer;
  retain?: boolean;
  properties?: IPublishPacket['properties'];
}

/** Ten rooms' temperatures, 120 bytes of JSON each. */
export function roomSamples(topics = 10, bytes = 120): Sample[] {
  const payload = stampedPayload(bytes);
  return Array.from({ length: topics }, (_, room) => ({ topic: `sensors/temperature/room-${room}`, payload }));
}

interface Template {
  bytes: Buffer;
  markAt: number;
  packetIdAt: number | undefined;
}

const markIn = (packet: Buffer, payload: Buffer): number => (payload.includes(MARK) ? packet.lastIndexOf(MARK) : -1);

/** One connection that sends its samples in rotation, each stamped with the time at which it was due. */
export class Publisher {
  sent = 0;
  acknowledged = 0;
  readonly #socket: Duplex;
  readonly #templates: readonly Template[];
  readonly #window: number;
  readonly #awaitsAnswers: boolean;
  #onRoom: () => void = () => {};

  /** `window` is the most that may be unacknowledged. At QoS 0, what `echo` has received counts as acknowledged. */
  static async mqtt(
    login: MqttLogin,
    samples = roomSamples(),
    { qos = 1 as 0 | 1 | 2, window = 500, echo = undefined as Counter | undefined } = {},
  ): Promise<Publisher> {
    const templates = samples.map(({ topic, payload, retain = false, properties }) => {
      const bytes = generate(
        { cmd: 'publish', topic, payload, qos, retain, dup: false, messageId: 1, properties },
        login,
      );
      const topicAt = bytes.findIndex((byte, at) => at > 0 && byte < 0x80) + 3;
      const packetIdAt = topicAt + Buffer.byteLength(topic);
      return { bytes, markAt: markIn(bytes, payload), packetIdAt: qos > 0 ? packetIdAt : undefined };
    });
    const socket = await openMqtt(login);
    const publisher = new Publisher(socket, templates, window, qos > 0 || echo !== undefined);
    const counter = echo ?? new Counter(socket);
    counter.onRead = () => {
      publisher.acknowledged = echo ? echo.messages : counter.acknowledged;
      publisher.#onRoom();
    };
    return publisher;
  }

  /** Pipelined POSTs on one connection. */
  static async http(
    port: number,
    path: string,
    samples = roomSamples(),
    { window = 500, headers = '' } = {},
  ): Promise<Publisher> {
    const templates = samples.map(({ payload }) => {
      const head = `POST ${path} HTTP/1.1\r\nHost: 127.0.0.1\r\n${headers}Content-Length: ${payload.length}\r\n\r\n`;
      const bytes = Buffer.concat([Buffer.from(head), payload]);
      return { bytes, markAt: markIn(bytes, payload), packetIdAt: undefined };
    });
    const socket = connect(port, '127.0.0.1').setNoDelay(true);
    await once(socket, 'connect');
    const publisher = new Publisher(socket, templates, window, true);
    const accepted = 'HTTP/1.1 20';
    let tail = '';
    socket
      .on('error', () => {})
      .on('data', (chunk: Buffer) => {
        const text = tail + chunk.toString('latin1');
        publisher.acknowledged += text.split(accepted).length - 1;
        tail = text.slice(1 - accepted.length);
        publisher.#onRoom();
      });
    return publisher;
  }

  private constructor(socket: Duplex, templates: readonly Template[], window: number, awaitsAnswers: boolean) {
    this.#socket = socket;
    this.#templates = templates;
    this.#window = window;
    this.#awaitsAnswers = awaitsAnswers;
    socket.on('drain', () => this.#onRoom());
  }

  /** Sends at a fixed rate. A server that falls behind cannot hide it. Resolves to how many were due. */
  async paced(rate: number, seconds: number): Promise<number> {
    const start = performance.now();
    const first = this.sent;
    const total = Math.round(rate * seconds);
    const dueAt = (index: number): number => start + ((index - first) * 1000) / rate;
    const catchUp = (): void => {
      const now = performance.now();
      const due = Math.min(total, Math.floor(((now - start) * rate) / 1000) + 1);
      this.#send(first + due - this.sent, (index) => Math.min(now, dueAt(index) + TICK_MS));
    };
    this.#onRoom = catchUp;
    while (this.sent < first + total && performance.now() < start + seconds * 1000 + 500) {
      catchUp();
      await sleep(Math.max(TICK_MS, dueAt(this.sent) - performance.now()));
    }
    this.#onRoom = () => {};
    return total;
  }

  /** Keeps the window full for this long, or until `limit` are sent. Resolves to how many were sent. */
  async flood(seconds: number, limit = Number.POSITIVE_INFINITY): Promise<number> {
    const first = this.sent;
    const end = performance.now() + seconds * 1000;
    const fill = (): void => {
      const now = performance.now();
      const sent = now < end ? this.#send(first + limit - this.sent, () => now) : 0;
      if (sent > 0 && (!this.#awaitsAnswers || this.sent - this.acknowledged < this.#window)) setImmediate(fill);
    };
    this.#onRoom = fill;
    fill();
    const pause = Number.isFinite(limit) ? 5 : seconds * 1000;
    while (performance.now() < end && this.sent < first + limit) await sleep(Math.min(pause, end - performance.now()));
    this.#onRoom = () => {};
    return this.sent - first;
  }

  close(): void {
    this.#socket.destroy();
  }

  #send(wanted: number, stampOf: (index: number) => number): number {
    if (this.#socket.writableNeedDrain || this.#socket.destroyed) return 0;
    const room = Math.min(wanted, this.#awaitsAnswers ? this.#window - (this.sent - this.acknowledged) : this.#window);
    const templateAt = (index: number): Template => this.#templates[index % this.#templates.length] as Template;
    let count = 0;
    let size = 0;
    while (count < room && size < MAX_WRITE_BYTES) size += templateAt(this.sent + count++).bytes.length;
    if (count === 0) return 0;
    const out = size <= outgoing.length ? outgoing : Buffer.allocUnsafe(size);
    for (let at = 0; at < size; this.sent++) {
      const { bytes, markAt, packetIdAt } = templateAt(this.sent);
      out.set(bytes, at);
      if (markAt >= 0) writeStamp(out, at + markAt, stampOf(this.sent));
      if (packetIdAt !== undefined) out.writeUInt16BE((this.sent % 65_535) + 1, at + packetIdAt);
      at += bytes.length;
    }
    const descriptor = idleDescriptor(this.#socket);
    const written = descriptor < 0 ? 0 : writeNow(descriptor, out, size);
    if (written < size) this.#socket.write(Buffer.from(out.subarray(written, size)));
    return count;
  }
}
