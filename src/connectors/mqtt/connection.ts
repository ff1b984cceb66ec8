import type { Duplex } from 'node:stream';
import { type IClientOptions, type IConnackPacket, type IPublishPacket, MqttClient, ReasonCodes } from 'mqtt';
import { deferred, settledOrAborted } from '../../core/waiting.ts';
import { HIGHEST_PACKET_ID, PacketIds } from './packet-ids.ts';
import { Wire } from './wire.ts';

const PUBACK = 0x40;
const PUBREL = 0x62;
const DISCONNECT = Buffer.from([0xe0, 0]);
const GOODBYE_MS = 2000;
/** MQTT.js sends no PUBACK for a message whose handler passes an error, and reads on. */
const WITHHOLD = new Error('acknowledged later');

export function reasonText(code: number): string {
  return (ReasonCodes as Readonly<Record<number, string>>)[code] || `reason code ${code}`;
}

/** Packets that hold only an id, whose form is the same in both versions of the protocol. */
function confirmations(type: number, ids: readonly number[]): Buffer {
  const packets = Buffer.allocUnsafe(ids.length * 4);
  let at = 0;
  for (const id of ids) at = packets.writeUInt32BE(type * 0x100_0000 + 0x2_0000 + id, at);
  return packets;
}

export interface Inbound {
  /** Called before any message. `resumed`: the broker kept the session, and will resend what it was not told is done. */
  accepted(resumed: boolean): void;
  /** Returns false to have no more read until `resume`. */
  receive(packet: IPublishPacket): boolean;
}

/**
 * One network connection, on an MQTT.js client that is never reused. Whatever leans on how that library behaves is
 * here: holding PUBACKs, pausing, and keeping alive while paused.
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
  readonly #wire: Wire;
  #cause: Error | undefined;
  #paused: (() => void) | undefined;
  #acknowledged: number[] = [];

  constructor(socket: Duplex, options: IClientOptions, maxPacketBytes: number) {
    const wire = new Wire(socket, maxPacketBytes);
    const client = new MqttClient(() => wire, {
      ...options,
      manualConnect: true,
      reconnectPeriod: 0,
      resubscribe: false,
      reschedulePings: false,
      writeCache: false,
      messageIdProvider: new PacketIds(),
      log: () => {},
    });
    this.#wire = wire;
    this.client = client;
    this.speaksV5 = options.protocolVersion === 5;
    this.opened = new Promise((resolve) => client.once('connect', resolve));
    this.closed = new Promise((resolve) => {
      wire.once('close', () => resolve(this.#cause ?? new Error('the broker closed the connection')));
    });
    wire.on('error', (error) => this.#end(error));
    client.on('error', (error) => this.#end(error));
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
    // Each QoS 0 publish waits for `drain` with a listener of its own.
    this.#wire.setMaxListeners(0);
  }

  resume(): void {
    const next = this.#paused;
    this.#paused = undefined;
    next?.();
  }

  /** All that are released in one turn of the event loop share a write. */
  acknowledge(packetId: number): void {
    if (this.#acknowledged.push(packetId) === 1) setImmediate(() => this.#sendAcknowledgements());
  }

  /**
   * Completes any QoS 2 publish that an earlier connection left half done. The broker would otherwise count it against
   * the window for ever, and take the next message with its packet id for a repeat.
   */
  releaseUnfinishedPublishes(): Promise<void> {
    const released = deferred();
    const ids = Array.from({ length: HIGHEST_PACKET_ID }, (_, index) => index + 1);
    let due = ids.length;
    const count = ({ cmd }: { cmd: string }): void => {
      if (cmd !== 'pubcomp' || --due > 0) return;
      this.client.off('packetreceive', count);
      released.resolve();
    };
    this.client.on('packetreceive', count);
    this.#wire.write(confirmations(PUBREL, ids));
    return released.promise;
  }

  /** Says goodbye, so that the broker has read every acknowledgement and does not publish the will. */
  async close(cause: Error): Promise<void> {
    if (this.open && this.client.connected) {
      this.#cause ??= cause;
      this.endedByPeer = false;
      this.#sendAcknowledgements();
      this.#wire.end(DISCONNECT);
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

  #sendAcknowledgements(): void {
    if (this.open && this.#acknowledged.length > 0) this.#wire.write(confirmations(PUBACK, this.#acknowledged));
    this.#acknowledged = [];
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
