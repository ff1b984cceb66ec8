import type { Duplex } from 'node:stream';
import type { Aedes, Client as AedesClient, ConnectPacket, SubscribePacket } from 'aedes';
import type { Pending } from '../../core/contracts.ts';
import { Refusal } from '../../core/refusal.ts';
import { deferred, ignore } from '../../core/waiting.ts';
import { rawFrame } from '../../protocol/mqtt/encoded-packet.ts';
import { Output } from '../../protocol/mqtt/output.ts';
import { ownBytes } from '../../protocol/mqtt/packet-reader.ts';
import {
  CONNACK,
  CONNECT,
  FAILURE,
  PINGREQ,
  PINGRESP,
  PUBACK,
  PUBCOMP,
  PUBLISH,
  PUBREC,
  PUBREL,
} from '../../protocol/mqtt/packet-types.ts';
import { malformed } from '../../protocol/mqtt/properties.ts';
import { readUint16 } from '../../protocol/mqtt/publish-packet.ts';
import { reasonCodeOf } from '../../protocol/mqtt/reason-codes.ts';
import type { Pass } from '../gate.ts';
import {
  amendConnack,
  amendSuback,
  forgetSubscriptions,
  prepareClient,
  saidGoodbye,
  standIn,
} from './aedes-internals.ts';
import { AedesPort, type PortOwner } from './aedes-port.ts';
import type { BrokerParts, Client } from './client.ts';
import { Input, type InputOwner } from './input.ts';
import { type Grant, grantAll } from './subscribing.ts';

/** Room for the largest will. Nobody gets to send more before logging in. */
const LARGEST_CONNECT = 128 * 1024;
const UNACCEPTABLE_VERSION = 1;
const SESSION_TAKEN_OVER = 0x8e;
/** How long a client has to read the broker's last words. */
const LINGER_MS = 1000;
/** A read may leave unsent answers, receipts and topic aliases behind. */
const SPENT_PER_READ = 4096;
const PONG = rawFrame(Buffer.of(PINGRESP << 4, 0));

/** One MQTT connection. It handles messages, their acknowledgements and pings, and gives the other packets to aedes. */
export class ClientConnection implements InputOwner, PortOwner {
  readonly pass: Pass;
  readonly output: Output;
  readonly aedesClient: AedesClient;
  /** Until the client has been admitted. */
  connect: ConnectPacket | undefined;
  refusal: Refusal | undefined;
  client: Client | undefined;
  /** The SUBSCRIBE that aedes is answering. */
  grants: Promise<Grant[]> | undefined;
  closing = false;
  /** The broker is stopping, and takes no more publishes. */
  draining = false;
  readonly #broker: BrokerParts;
  readonly #stream: Duplex;
  readonly #input: Input;
  readonly #port = new AedesPort(this);
  readonly #gone = deferred();
  #greeted = false;
  #deaf = false;
  #sessionPresent = false;
  #subackCodes: number[] = [];
  #keepalive: NodeJS.Timeout | undefined;
  #acknowledged = false;

  constructor(broker: BrokerParts, aedes: Aedes, stream: Duplex, pass: Pass) {
    this.#broker = broker;
    this.#stream = stream;
    this.pass = pass;
    this.output = new Output(stream, () => this.#pump());
    this.aedesClient = aedes.handle(this.#port as unknown as Duplex);
    this.aedesClient.on('connected', () => {
      this.#port.connecting = false;
    });
    prepareClient(
      this.aedesClient,
      (packet) => this.#subscribing(packet),
      (filter) => this.client?.session.subscriptions.has(filter) === true,
    );
    // What a client sent just before it closed its side is still answered.
    stream.allowHalfOpen = true;
    this.#input = new Input(stream, this, broker.intake);
  }

  get writable(): boolean {
    return !this.#port.busy && !this.closing && !this.output.full;
  }

  get gone(): Promise<void> {
    return this.#gone.promise;
  }

  adopt(client: Client, sessionPresent: boolean, keepaliveSeconds: number): void {
    this.client = client;
    if (keepaliveSeconds > 0) this.#watchSilence(keepaliveSeconds * 1500, 0);
    this.connect = undefined;
    this.#sessionPresent = sessionPresent;
  }

  retry(): void {
    this.#input.retry();
  }

  /** With no refusal, another connection is taking over the session. */
  close(refusal?: Refusal): Promise<void> {
    if (this.closing) return this.gone;
    this.closing = true;
    this.#deaf = refusal?.code === 'slow_client' && this.output.queuedBytes > 0;
    this.#input.stop();
    const reasonCode = refusal ? reasonCodeOf(refusal) : SESSION_TAKEN_OVER;
    // The caller may be in the middle of a delivery, which the will must not interrupt.
    queueMicrotask(() => this.aedesClient.disconnect({ reasonCode }, () => {}));
    return this.gone;
  }

  limit(type: number): number {
    const { max_packet_size } = this.#broker.config();
    if (this.#greeted) return max_packet_size;
    if (type !== CONNECT) throw new Refusal('protocol_error', 'it did not start with CONNECT: is this the right port?');
    return Math.min(max_packet_size, LARGEST_CONNECT);
  }

  take(buffer: Buffer, start: number, body: number, end: number, overtaking: boolean): boolean {
    const first = buffer[start] as number;
    const type = first >> 4;
    const { client } = this;
    const port = this.#port;
    // Nothing may overtake a CONNECT, a SUBSCRIBE or the like, in either direction.
    if (port.busy) return false;
    this.output.cork();
    if (client && type === PUBLISH) {
      if (overtaking || client.publisher.blocked || this.draining) return false;
      client.publisher.publish(buffer, start, body, end);
    } else if (client && type >= PUBACK && type <= PUBCOMP) {
      if (end - body < 2 || (first & 15) !== (type === PUBREL ? 2 : 0))
        throw malformed('an acknowledgement is badly formed');
      this.#answer(client, type, readUint16(buffer, body), end - body === 2 || (buffer[body + 2] as number) < FAILURE);
    } else if (client && first === PINGREQ << 4) this.output.frame(PONG, 0);
    else {
      if (overtaking) return false;
      if (!this.#greeted) this.#checkVersion(buffer.subarray(body, end));
      port.connecting = !this.#greeted;
      this.#greeted = true;
      port.feed(ownBytes(buffer, start, end));
    }
    return true;
  }

  taken(more: boolean): void {
    if (this.#acknowledged) this.#pump();
    // Each write wakes the client, which costs more than the write.
    if (more) this.output.flushSoon();
    else this.output.uncork();
    this.#broker.exchange.budget.spend(SPENT_PER_READ);
    // Deliveries stop long before this, so these are answers that it never reads.
    if (this.output.bytes > this.#broker.config().max_client_buffer) this.client?.overflow();
  }

  ended(): void {
    // A device that hangs up straight after CONNECT is not worth a password check.
    if (!this.#port.busy || !this.client) this.aedesClient.close();
  }

  failed(error: unknown): void {
    if (!this.closing) this.pass.expel(error);
  }

  reply(bytes: Buffer): void {
    const { version } = this.aedesClient;
    amendConnack(bytes, this.#sessionPresent, version === 5 ? this.refusal && reasonCodeOf(this.refusal) : undefined);
    amendSuback(bytes, this.#subackCodes, version);
    this.output.frame(rawFrame(bytes), 0);
  }

  progress(): void {
    this.grants = undefined;
    forgetSubscriptions(this.aedesClient);
    // What is waiting goes first: a run of SUBSCRIBE packets could otherwise hold it back for long.
    this.#pump();
    // Aedes may be done within the call that gave it the packet.
    queueMicrotask(() => this.retry());
  }

  closed(): void {
    const stream = this.#stream;
    this.closing = true;
    this.#input.stop();
    clearTimeout(this.#keepalive);
    this.client?.leave(Number(this.aedesClient.sessionExpiryInterval) || 0, saidGoodbye(this.aedesClient));
    this.pass.release();
    this.output.end();
    // A client that is not reading would only hold on to its memory.
    const linger = setTimeout(() => stream.destroy(), this.#deaf ? 0 : LINGER_MS).unref();
    stream.once('close', () => clearTimeout(linger));
    this.#gone.resolve();
  }

  /** Aedes would hang up without the CONNACK that tells a client to try another version. */
  #checkVersion(connect: Buffer): void {
    const level = connect[2 + (connect[1] ?? 0)];
    // A Mosquitto bridge sets the top bit.
    if (level === undefined || [3, 4, 5].includes(level & 0x7f)) return;
    this.output.frame(rawFrame(Buffer.of(CONNACK << 4, 2, 0, UNACCEPTABLE_VERSION)), 0);
    throw new Refusal('protocol_error', `protocol level ${level} is not MQTT 3.1, 3.1.1 or 5`);
  }

  #answer({ session }: Client, type: number, packetId: number, accepted: boolean): void {
    if (type === PUBREL) this.#answerAfter(session.forgetReceipt(packetId), PUBCOMP, packetId);
    else if (type === PUBREC && accepted) this.#answerAfter(session.released(packetId), PUBREL, packetId);
    else {
      session.acknowledged(packetId, accepted);
      this.#acknowledged = true;
    }
  }

  /** If the store is full the handshake still goes on, and only a crash could repeat it. */
  #answerAfter(write: Pending, type: number, packetId: number): void {
    if (write) void write.catch(ignore).then(() => this.#answerAfter(undefined, type, packetId));
    else this.output.acknowledgement(type, packetId);
  }

  /** One timer for each period, since restarting it for every read would cost more than the read. */
  #watchSilence(longestMs: number, silentMs: number): void {
    if (silentMs >= longestMs) this.failed(new Refusal('keepalive_timeout', 'it fell silent'));
    else
      this.#keepalive = setTimeout(
        () => this.#watchSilence(longestMs, this.#input.silentFor),
        Math.ceil(longestMs - silentMs),
      );
  }

  #subscribing(packet: SubscribePacket): void {
    if (!this.client) return;
    this.grants = grantAll(this.client, { ...packet }).then((grants) => {
      this.#subackCodes = grants.map(({ code }) => code);
      return grants;
    });
    packet.subscriptions = packet.subscriptions.map((_, index) => standIn(index));
    packet.properties = {};
  }

  #pump(): void {
    this.#acknowledged = false;
    if (!this.closing) this.client?.session.backlog.pump();
  }
}
