import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { IClientOptions, IConnackPacket, MqttClient } from 'mqtt';
import { Fifo } from '../../core/fifo.ts';
import { deferred, ignore, settledOrAborted } from '../../core/waiting.ts';
import { type EncodedPacket, rawFrame } from '../../protocol/mqtt/encoded-packet.ts';
import { Output } from '../../protocol/mqtt/output.ts';
import { ownBytes, PacketReader } from '../../protocol/mqtt/packet-reader.ts';
import { CONNACK, FAILURE, PUBACK, PUBCOMP, PUBLISH, PUBREC, PUBREL } from '../../protocol/mqtt/packet-types.ts';
import { type PublishPacket, readPublish, readUint16 } from '../../protocol/mqtt/publish-packet.ts';
import { controlClient } from './control-client.ts';
import { MAX_IN_FLIGHT } from './limits.ts';

const DISCONNECT = rawFrame(Buffer.from([0xe0, 0]));
const PING = rawFrame(Buffer.from([0xc0, 0]));
const PINGRESP = 13;
const GOODBYE_MS = 2000;
const CLOSED = 'the broker closed the connection';
const CHECK_URL = "check the URL's scheme and port, and protocol_version";

/** `clipped`: it was over the limit, and only its start was read. */
export type IncomingPublish = PublishPacket & { readonly clipped?: true };

export interface Inbound {
  /** Called before any message. `resumed`: the broker kept the session, and will resend what it was not told is done. */
  accepted(resumed: boolean): void;
  /** Returns false to have no more read until `resume`. */
  receive(packet: IncomingPublish): boolean;
}

export interface Outbound {
  /** The last answer to a publish: its PUBACK, its PUBCOMP, or a PUBREC that refuses it. */
  answered(packetId: number, reasonCode: number): void;
  drained(): void;
}

/** One network connection. It carries messages itself, and leaves every other packet to MQTT.js. */
export class MqttConnection {
  readonly client: MqttClient;
  /** Resolves when the broker has accepted the connection; never, if it does not. */
  readonly opened: Promise<IConnackPacket>;
  readonly closed: Promise<Error>;
  readonly speaksV5: boolean;
  /** False once the gateway has decided to end it. */
  endedByPeer = true;
  /** Set while a reply is due, which cannot arrive unless what is ahead of it is read. */
  mustRead = false;
  paused = false;
  outbound: Outbound | undefined;
  readonly #socket: Duplex;
  readonly #inbox: Duplex;
  readonly #output: Output;
  readonly #reader: PacketReader;
  /** What came in the same read as the message that paused it. */
  readonly #unread = new Fifo<IncomingPublish>();
  #inbound: Inbound | undefined;
  #cause: Error | undefined;
  #answered = false;
  #heard = false;
  #onPong: (() => void) | undefined;

  constructor(socket: Duplex, options: IClientOptions, maxPacketBytes: number) {
    this.#socket = socket;
    this.speaksV5 = options.protocolVersion === 5;
    this.#output = new Output(socket, () => this.outbound?.drained());
    this.#reader = new PacketReader({
      limit: (type) => {
        if (this.#answered || type === CONNACK) return maxPacketBytes;
        throw new Error(`the answer is not MQTT: ${CHECK_URL}`);
      },
      packet: (buffer, start, body, end) => this.#take(buffer, start, body, end),
      // Dropping the connection would only have it sent again.
      clipped: (head, body) => this.#takeClipped(head, body),
    });
    const { client, inbox } = controlClient(options, {
      send: (bytes) => this.#onceConnected(() => this.#output.frame(rawFrame(bytes), 0)),
      mayBeAlive: () => {
        const heard = this.#heard || this.paused;
        this.#heard = this.paused;
        return heard;
      },
      fail: (cause) => this.#end(cause),
    });
    this.client = client;
    this.#inbox = inbox;
    this.opened = new Promise((resolve) => client.once('connect', resolve));
    this.closed = new Promise((resolve) => {
      inbox.once('close', () => {
        socket.destroy();
        resolve(this.#cause ?? new Error(this.#answered ? CLOSED : `${CLOSED} without answering: ${CHECK_URL}`));
      });
    });
    socket.on('error', (error) => this.#end(error));
    // A last packet, such as a refusal, is still on its way to the library.
    for (const event of ['end', 'close']) socket.on(event, () => setImmediate(() => inbox.destroy()));
  }

  get open(): boolean {
    return this.#socket.writable && !this.#inbox.destroyed;
  }

  start(inbound: Inbound): void {
    this.#inbound = inbound;
    const afterRead = (): boolean => {
      this.#heard = true;
      return true;
    };
    this.#onceConnected(() =>
      this.#reader.listen(this.#socket, { afterRead, failed: (error) => this.#end(error as Error) }),
    );
    this.client.connect();
  }

  resume(): void {
    if (!this.paused) return;
    this.paused = false;
    while (!this.paused && this.#unread.length > 0) this.#offer(this.#unread.shift() as IncomingPublish);
    if (!this.paused) this.#socket.resume();
  }

  get backedUp(): boolean {
    return this.#output.full;
  }

  get pinging(): boolean {
    return this.#onPong !== undefined;
  }

  ping(answered: () => void): void {
    this.#onPong = answered;
    this.#output.frame(PING, 0);
  }

  /** `type` is PUBACK or PUBREC. */
  acknowledge(type: number, packetId: number): void {
    this.#output.acknowledgement(type, packetId);
  }

  publish(frame: EncodedPacket, packetId: number): void {
    this.#output.frame(frame, packetId);
  }

  /**
   * Completes any QoS 2 publish that an earlier connection left half done. The broker would otherwise count it against
   * the window for ever, and take the next message with its packet id for a repeat.
   */
  async releaseUnfinishedPublishes(patience: AbortSignal): Promise<void> {
    const released = deferred();
    let due = MAX_IN_FLIGHT;
    this.outbound = { answered: () => --due === 0 && released.resolve(), drained: ignore };
    for (let id = 1; id <= MAX_IN_FLIGHT; id++) this.#output.acknowledgement(PUBREL, id);
    this.mustRead = true;
    this.resume();
    await settledOrAborted(Promise.race([released.promise, this.closed]), patience);
    this.mustRead = false;
  }

  /** Says goodbye, so that the broker has read every acknowledgement and does not publish the will. */
  async close(cause: Error): Promise<void> {
    if (this.open && this.client.connected) {
      this.#cause ??= cause;
      this.endedByPeer = false;
      this.#output.frame(DISCONNECT, 0);
      this.#output.end();
      this.resume();
      await settledOrAborted(this.closed, AbortSignal.timeout(GOODBYE_MS));
    }
    this.drop(cause);
  }

  drop(cause: Error): void {
    if (!this.#inbox.destroyed) this.endedByPeer = false;
    this.#end(cause);
  }

  #end(cause: Error): void {
    this.#cause ??= cause;
    this.#reader.stop();
    this.#inbox.destroy();
  }

  #onceConnected(step: () => void): void {
    if ((this.#socket as Socket).connecting) this.#socket.once('connect', step);
    else step();
  }

  #take(buffer: Buffer, start: number, body: number, end: number): void {
    const type = (buffer[start] as number) >> 4;
    if (type === PUBLISH) {
      this.#receive(readPublish(buffer, start, body, end, this.speaksV5));
    } else if (type >= PUBACK && type <= PUBCOMP && end - body >= 2) {
      const packetId = readUint16(buffer, body);
      const code = end - body > 2 ? (buffer[body + 2] as number) : 0;
      if (type === PUBREL) this.#output.acknowledgement(PUBCOMP, packetId);
      else if (type === PUBREC && code < FAILURE) this.#output.acknowledgement(PUBREL, packetId);
      else this.outbound?.answered(packetId, code);
    } else {
      if (type === PINGRESP) {
        this.#onPong?.();
        this.#onPong = undefined;
      }
      // The library reads it later, and messages may follow in this same read.
      if (!this.#answered && buffer[body + 1] === 0) this.#inbound?.accepted(buffer[body] === 1);
      this.#answered = true;
      this.#inbox.push(ownBytes(buffer, start, end));
    }
  }

  #takeClipped(head: Buffer, body: number): void {
    if ((head[0] as number) >> 4 !== PUBLISH) throw new Error('the broker sent a packet that is far too large');
    const read = (v5: boolean): IncomingPublish => ({ ...readPublish(head, 0, body, head.length, v5), clipped: true });
    let packet: IncomingPublish;
    try {
      packet = read(this.speaksV5);
    } catch {
      // The cut fell within its properties, which then pass for the payload.
      packet = read(false);
    }
    this.#receive(packet);
  }

  #receive(packet: IncomingPublish): void {
    if (this.paused) this.#unread.push(packet);
    else this.#offer(packet);
  }

  #offer(packet: IncomingPublish): void {
    if (!this.open || this.#inbound?.receive(packet) || this.mustRead) return;
    this.paused = true;
    this.#socket.pause();
  }
}
