import type { Duplex } from 'node:stream';
import {
  type IClientOptions,
  type IConnackPacket,
  type IPublishPacket,
  MqttClient,
  type Packet,
  ReasonCodes,
} from 'mqtt';
import { deferred, ignore, settledOrAborted } from '../../core/waiting.ts';
import { type Frame, rawFrame } from '../../mqtt/frame.ts';
import { Output } from '../../mqtt/output.ts';
import { FAILURE, PUBACK, PUBREL } from '../../mqtt/packet-types.ts';
import { MAX_IN_FLIGHT } from './limits.ts';
import { Wire } from './wire.ts';

const DISCONNECT = rawFrame(Buffer.from([0xe0, 0]));
const GOODBYE_MS = 2000;
const CLOSED = 'the broker closed the connection';
const CLOSED_UNANSWERED = `${CLOSED} without answering: check the URL's scheme and port, and protocol_version`;
const TIMED_OUT = 'the broker did not answer within connect_timeout';
/** The library's own requests go one at a time, under an id that no publish uses. */
const REQUEST_IDS = {
  allocate: () => 0xffff,
  getLastAllocated: () => 0xffff,
  register: () => true,
  deallocate: ignore,
  clear: ignore,
};
/** MQTT.js sends no PUBACK for a message whose handler passes an error, and reads on. */
const WITHHOLD = new Error('acknowledged later');

export function reasonText(code: number): string {
  return (ReasonCodes as Readonly<Record<number, string>>)[code] || `reason code ${code}`;
}

export interface Inbound {
  /** Called before any message. `resumed`: the broker kept the session, and will resend what it was not told is done. */
  accepted(resumed: boolean): void;
  /** Returns false to have no more read until `resume`. */
  receive(packet: IPublishPacket): boolean;
}

export interface Outbound {
  /** The last answer to a publish: its PUBACK, its PUBCOMP, or a PUBREC that refuses it. */
  answered(packetId: number, reasonCode: number): void;
  drained(): void;
}

/**
 * One network connection, on an MQTT.js client that is never reused. Whatever leans on how that library behaves is
 * here: holding PUBACKs, pausing, keeping alive while paused, and publishing past it. Its own `publish` copies each
 * message into a store that the outbox makes needless, and it ignores answers to what it did not send.
 */
export class Connection {
  readonly client: MqttClient;
  /** Resolves when the broker has accepted the connection; never, if it does not. */
  readonly opened: Promise<IConnackPacket>;
  readonly closed: Promise<Error>;
  readonly speaksV5: boolean;
  /** False once the gateway has decided to end it. */
  endedByPeer = true;
  /** Set while a reply is due, which cannot arrive unless what is ahead of it is read. */
  mustRead = false;
  outbound: Outbound | undefined;
  readonly #wire: Wire;
  readonly #output: Output;
  #cause: Error | undefined;
  #paused: (() => void) | undefined;

  constructor(socket: Duplex, options: IClientOptions, maxPacketBytes: number) {
    const wire = new Wire(socket, maxPacketBytes);
    const client = new MqttClient(() => wire, {
      ...options,
      manualConnect: true,
      reconnectPeriod: 0,
      resubscribe: false,
      reschedulePings: false,
      writeCache: false,
      messageIdProvider: REQUEST_IDS,
      log: ignore,
    });
    this.#wire = wire;
    this.#output = new Output(wire, () => this.outbound?.drained());
    this.client = client;
    this.speaksV5 = options.protocolVersion === 5;
    this.opened = new Promise((resolve) => client.once('connect', resolve));
    let answered = false;
    client.once('packetreceive', () => {
      answered = true;
    });
    this.closed = new Promise((resolve) => {
      wire.once('close', () => resolve(this.#cause ?? new Error(answered ? CLOSED : CLOSED_UNANSWERED)));
    });
    wire.on('error', (error) => this.#end(error));
    client.on('error', (error) => this.#end(error.message === 'connack timeout' ? new Error(TIMED_OUT) : error));
    client.on('packetreceive', (packet) => this.#takeAnswer(packet));
    client.on('disconnect', ({ reasonCode }) => {
      this.#end(
        new Error(`the broker ended the connection: ${reasonCode ? reasonText(reasonCode) : 'no reason given'}`),
      );
    });
    this.#keepAlive();
  }

  get open(): boolean {
    return this.#wire.writable;
  }

  get paused(): boolean {
    return this.#paused !== undefined;
  }

  start(inbound: Inbound): void {
    this.client.once('packetreceive', (packet) => {
      if (packet.cmd === 'connack' && !packet.reasonCode && !packet.returnCode) inbound.accepted(packet.sessionPresent);
    });
    this.client.handleMessage = (packet, next) => {
      const outcome = packet.qos === 1 ? WITHHOLD : undefined;
      if (!this.open || inbound.receive(packet) || this.mustRead) next(outcome);
      else this.#paused = () => next(outcome);
    };
    this.client.connect();
  }

  resume(): void {
    const next = this.#paused;
    this.#paused = undefined;
    next?.();
  }

  get backedUp(): boolean {
    return this.#output.full;
  }

  acknowledge(packetId: number): void {
    this.#output.acknowledgement(PUBACK, packetId);
  }

  publish(frame: Frame, packetId: number): void {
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
    if (!this.#wire.destroyed) this.endedByPeer = false;
    this.#end(cause);
  }

  #end(cause: Error): void {
    this.#cause ??= cause;
    this.#wire.destroy();
  }

  #takeAnswer(packet: Packet): void {
    if (packet.cmd !== 'puback' && packet.cmd !== 'pubrec' && packet.cmd !== 'pubcomp') return;
    const { cmd, messageId = 0, reasonCode = 0 } = packet;
    if (cmd === 'pubrec' && reasonCode < FAILURE) this.#output.acknowledgement(PUBREL, messageId);
    else this.outbound?.answered(messageId, reasonCode);
  }

  /** The answer to a ping queues behind messages, so a broker is dead only if it sends nothing while we are reading. */
  #keepAlive(): void {
    const { client } = this;
    const ping = client.sendPing.bind(client);
    client.sendPing = () => {
      this.#wire.heard = this.paused;
      if (this.open) ping();
    };
    client.onKeepaliveTimeout = () => {
      if (!this.#wire.heard) return this.drop(new Error('the broker did not answer a ping'));
      client.sendPing();
      client.reschedulePing(true);
    };
  }
}
