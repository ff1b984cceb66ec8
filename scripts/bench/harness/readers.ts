import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { connect as connectTls } from 'node:tls';
import { createGunzip, type Gunzip } from 'node:zlib';
import { generate } from 'mqtt-packet';
import { Latencies } from './latencies.ts';
import { connectPacket, type MqttLogin, packetSplitter } from './mqtt-wire.ts';
import { MARK, readStamp, STAMP_DIGITS } from './stamp.ts';

const CONNECTS_AT_ONCE = 100;
const DEFAULT_INSPECTED = 20;
/** Unpacking costs the load more than the server spends on a reader. */
const GZIP_INSPECTED = 2;
const HTTP2_WINDOW = 6 << 20;
const NEWLINE = 10;
const readBuffer = Buffer.allocUnsafe(1 << 20);

const isInspected = (index: number, count: number, inspected: number): boolean =>
  index % Math.ceil(count / Math.min(count, inspected)) === 0 || index === count - 1;

export class Reader {
  /** Stamped messages; counted only if this reader is inspected. */
  messages = 0;
  /** When the latest of those came. */
  lastAt = 0;
  /** Bytes of the stream, without HTTP's framing. */
  bytes = 0;
  closed = false;
  socket!: Duplex;
  #gunzip: Gunzip | undefined;
  readonly inspected: boolean;
  readonly #readers: Readers;
  #tail: Buffer | undefined;

  constructor(readers: Readers, inspected: boolean) {
    this.#readers = readers;
    this.inspected = inspected;
  }

  take(chunk: Buffer, start: number, end: number): void {
    this.bytes += end - start;
    if (this.#gunzip) this.#gunzip.write(Buffer.from(chunk.subarray(start, end)));
    else if (this.inspected) this.#findStamps(chunk.subarray(start, end));
  }

  expectGzip(): void {
    if (this.inspected)
      this.#gunzip = createGunzip({ chunkSize: 1 << 20 }).on('data', (text) => this.#findStamps(text));
  }

  #findStamps(chunk: Buffer): void {
    const bytes = this.#tail ? Buffer.concat([this.#tail, chunk]) : chunk;
    const now = performance.now();
    this.#tail = undefined;
    for (let at = bytes.indexOf(MARK); at >= 0; at = bytes.indexOf(MARK, at + 1)) {
      if (at + STAMP_DIGITS >= bytes.length) {
        this.#tail = Buffer.from(bytes.subarray(at));
        return;
      }
      const stamp = readStamp(bytes, at);
      if (Number.isNaN(stamp)) continue;
      this.messages++;
      this.lastAt = now;
      this.#readers.latencies.add(now - stamp);
    }
  }
}

type Protocol = (
  reader: Reader,
  index: number,
  ready: (error?: Error) => void,
) => { ca?: Buffer | undefined; greeting: Buffer | string; onData(chunk: Buffer): void };

/**
 * Many connections on loopback. Reading every event of every one would make the load the bottleneck, so an evenly spread
 * sample is inspected event by event, and the others must receive at least as many bytes as those.
 */
export class Readers {
  readonly all: Reader[] = [];
  latencies = new Latencies();

  /** `path` may differ for each reader; then inspect them all. */
  static sse(
    port: number,
    count: number,
    path: string | ((index: number) => string),
    { inspected = DEFAULT_INSPECTED, headers = '', ca = undefined as Buffer | undefined } = {},
  ): Promise<Readers> {
    return new Readers().#open(port, count, inspected, (reader, index, ready) => ({
      ca,
      greeting: `GET ${typeof path === 'string' ? path : path(index)} HTTP/1.1\r\nHost: 127.0.0.1\r\nAccept: text/event-stream\r\n${headers}\r\n`,
      onData: responseReader(reader, ready),
    }));
  }

  static gzip(port: number, count: number, path: string): Promise<Readers> {
    return Readers.sse(port, count, path, { headers: 'Accept-Encoding: gzip\r\n', inspected: GZIP_INSPECTED });
  }

  /** The bytes of WebSocket frames count as the stream's. */
  static webSocket(port: number, count: number, path: string): Promise<Readers> {
    const key = Buffer.alloc(16).toString('base64');
    const headers = `Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ${key}\r\n`;
    return Readers.sse(port, count, path, { headers });
  }

  /** Each on a connection of its own, with a browser's window. */
  static async http2(port: number, count: number, path: string, ca: Buffer): Promise<Readers> {
    const readers = new Readers();
    for (let index = 0; index < count; index++) {
      const session = connectHttp2(`https://127.0.0.1:${port}`, { ca, settings: { initialWindowSize: HTTP2_WINDOW } });
      await once(session, 'connect');
      session.setLocalWindowSize(HTTP2_WINDOW);
      const reader = new Reader(readers, isInspected(index, count, DEFAULT_INSPECTED));
      reader.socket = session.request({ ':path': path }).on('data', (chunk) => reader.take(chunk, 0, chunk.length));
      reader.socket.on('close', () => {
        reader.closed = true;
        session.destroy();
      });
      await once(reader.socket, 'data');
      readers.all.push(reader);
    }
    return readers;
  }

  static mqtt(
    login: MqttLogin,
    count: number,
    filter: string,
    { qos = 0 as 0 | 1, inspected = DEFAULT_INSPECTED } = {},
  ): Promise<Readers> {
    const subscribe = generate({ cmd: 'subscribe', messageId: 1, subscriptions: [{ topic: filter, qos }] }, login);
    return new Readers().#open(login.port, count, inspected, (reader, _, ready) => {
      let subscribed = false;
      const answers: number[] = [];
      const split = packetSplitter((first, bytes, start) => {
        const idAt = start + 2 + bytes.readUInt16BE(start);
        if (first === 0x20) reader.socket.write(subscribe);
        else if ((first & 0xf6) === 0x32) answers.push(0x40, 2, bytes[idAt] as number, bytes[idAt + 1] as number);
        else if (first === 0x90) {
          subscribed = true;
          ready();
        }
      });
      const onData = (chunk: Buffer): void => {
        if (subscribed) reader.take(chunk, 0, chunk.length);
        if (!subscribed || qos > 0) split(chunk);
        if (answers.length > 0) reader.socket.write(Buffer.from(answers.splice(0)));
      };
      return { greeting: connectPacket(login), onData };
    });
  }

  /** Starts the counts and latencies afresh. */
  reset(): void {
    this.latencies = new Latencies();
    for (const reader of this.all) Object.assign(reader, { messages: 0, bytes: 0 });
  }

  /** Whether every reader has had this many messages since the reset. */
  have(messages: number): boolean {
    const inspected = this.all.filter((reader) => reader.inspected);
    const bytes = Math.min(...inspected.map((reader) => reader.bytes));
    return (
      inspected.every((reader) => reader.messages === messages) &&
      this.all.every((reader) => !reader.closed && reader.bytes >= bytes)
    );
  }

  close(): void {
    for (const { socket } of this.all) socket.destroy();
  }

  async #open(port: number, count: number, inspected: number, protocol: Protocol): Promise<this> {
    const openOne = (index: number): Promise<void> =>
      new Promise((resolve, reject) => {
        const reader = new Reader(this, isInspected(index, count, inspected));
        const { ca, greeting, onData } = protocol(reader, index, (error) => (error ? reject(error) : resolve()));
        const callback = (length: number): boolean => {
          onData(readBuffer.subarray(0, length));
          return true;
        };
        const options = { port, host: '127.0.0.1', noDelay: true, onread: { buffer: readBuffer, callback } };
        reader.socket = ca ? connectTls({ ...options, ca }) : connect(options);
        reader.socket.on('error', reject).on('close', () => {
          reader.closed = true;
          reject(new Error('the server closed a reader'));
        });
        reader.socket.write(greeting);
        this.all.push(reader);
      });
    for (let from = 0; from < count; from += CONNECTS_AT_ONCE) {
      await Promise.all(
        Array.from({ length: Math.min(CONNECTS_AT_ONCE, count - from) }, (_, index) => openOne(from + index)),
      );
    }
    return this;
  }
}

/** Strips the response's head and, if it has any, its chunk framing. */
function responseReader(reader: Reader, ready: (error?: Error) => void): (chunk: Buffer) => void {
  let head: string | undefined = '';
  let sizeLine = '';
  let remaining = 0;
  return (chunk) => {
    let at = 0;
    if (head !== undefined) {
      const text: string = head + chunk.toString('latin1');
      const end = text.indexOf('\r\n\r\n');
      at = end + 4 - head.length;
      head = end < 0 ? text : undefined;
      if (end < 0) return;
      if (!/^transfer-encoding: chunked/im.test(text.slice(0, end))) remaining = Number.POSITIVE_INFINITY;
      if (/^content-encoding: gzip/im.test(text.slice(0, end))) reader.expectGzip();
      ready(/^HTTP\/1.1 (200|101)/.test(text) ? undefined : new Error(text));
    }
    while (at < chunk.length) {
      if (remaining > 0) {
        const end = Math.min(chunk.length, at + remaining);
        reader.take(chunk, at, end);
        remaining -= end - at;
        at = end;
      } else if (chunk[at++] === NEWLINE) {
        remaining = Number.parseInt(sizeLine, 16) || 0;
        sizeLine = '';
      } else {
        sizeLine += String.fromCharCode(chunk[at - 1] as number);
      }
    }
  };
}
