import type { Duplex } from 'node:stream';
import type { Pending } from '../../core/contracts.ts';
import { Refusal } from '../../core/refusal.ts';
import { deferred, ignore } from '../../core/waiting.ts';
import { rawFrame } from '../../protocol/mqtt/encoded-packet.ts';
import { FieldReader, malformed } from '../../protocol/mqtt/field-reader.ts';
import { Output } from '../../protocol/mqtt/output.ts';
import { ownBytes } from '../../protocol/mqtt/packet-reader.ts';
import {
  CONNECT,
  DISCONNECT,
  FAILURE,
  PINGREQ,
  PINGRESP,
  PUBACK,
  PUBCOMP,
  PUBLISH,
  PUBREC,
  PUBREL,
  reservedFlags,
  SUBSCRIBE,
  UNSUBSCRIBE,
} from '../../protocol/mqtt/packet-types.ts';
import { readUint16 } from '../../protocol/mqtt/publish-packet.ts';
import { reasonCodeOf } from '../../protocol/mqtt/reason-codes.ts';
import {
  checkedPacketId,
  type DisconnectRequest,
  disconnectFrame,
  readDisconnect,
  readSubscribe,
  readUnsubscribe,
} from '../../protocol/mqtt/requests.ts';
import type { Pass } from '../gate.ts';
import { admit, grantedExpiry } from './admission.ts';
import type { ConnectedClient } from './client.ts';
import { ClientInput, type InputOwner } from './input.ts';
import type { BrokerParts, ClientWire } from './parts.ts';
import { answerSubscribe, answerUnsubscribe } from './subscribing.ts';

/** Room for the largest will. Nobody gets to send more before logging in. */
const LARGEST_CONNECT = 128 * 1024;
/** Read as MQTT, a TLS greeting starts like a CONNECT of three bytes. */
const TLS_GREETING = 0x1603;
const SESSION_TAKEN_OVER = 0x8e;
/** How long a client has to read the broker's last words. */
const LINGER_MS = 1000;
/** A read may leave unsent answers, receipts and topic aliases behind. */
const SPENT_PER_READ = 4096;
const PONG = rawFrame(Buffer.of(PINGRESP << 4, 0));

/** One MQTT connection: it takes each packet to where it belongs, in order, and sees to the closing. */
export class ClientConnection implements InputOwner, ClientWire {
  readonly pass: Pass;
  readonly output: Output;
  client: ConnectedClient | undefined;
  closing = false;
  /** The broker is stopping, and takes no more publishes. */
  draining = false;
  readonly #broker: BrokerParts;
  readonly #stream: Duplex;
  readonly #input: ClientInput;
  readonly #gone = deferred();
  #greeted = false;
  /** A CONNECT, SUBSCRIBE or UNSUBSCRIBE awaits its answer. Nothing may overtake that, in either direction. */
  #answering = false;
  #keepalive: NodeJS.Timeout | undefined;
  #acknowledged = false;

  constructor(broker: BrokerParts, stream: Duplex, pass: Pass) {
    this.#broker = broker;
    this.#stream = stream;
    this.pass = pass;
    this.output = new Output(stream, () => this.#pump(), broker.exchange.traffic.sent);
    // What a client sent just before it closed its side is still answered.
    stream.allowHalfOpen = true;
    this.#input = new ClientInput(stream, this, broker.intake);
  }

  get writable(): boolean {
    return !this.#answering && !this.closing && !this.output.full;
  }

  get gone(): Promise<void> {
    return this.#gone.promise;
  }

  retry(): void {
    this.#input.retry();
  }

  close(refusal?: Refusal): Promise<void> {
    if (this.closing) return this.gone;
    // A client that is not reading would only hold on to its memory.
    const deaf = refusal?.code === 'slow_client' && this.output.queuedBytes > 0;
    if (this.client?.version === 5)
      this.output.frame(disconnectFrame(refusal ? reasonCodeOf(refusal) : SESSION_TAKEN_OVER), 0);
    this.#end(deaf ? 0 : LINGER_MS);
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
    if (this.#answering) return false;
    this.output.cork();
    if (!client) {
      if (readUint16(buffer, start) === TLS_GREETING)
        throw new Refusal('protocol_error', 'it speaks TLS, and this port does not');
      this.#greeted = true;
      this.#answerFirst(this.#connect(ownBytes(buffer, start, end), body - start));
    } else if (type === PUBLISH) {
      if (overtaking || client.publishes.blocked || this.draining) return false;
      client.publishes.take(buffer, start, body, end);
    } else if (client.version > 3 && (first & 15) !== reservedFlags(type)) {
      // MQTT 3.1 reserves no flags, and sets DUP on any packet that it repeats.
      throw malformed(`a packet of type ${type} has the wrong flags`);
    } else if (type >= PUBACK && type <= PUBCOMP) {
      if (end - body < 2) throw malformed('an acknowledgement is cut short');
      const accepted = end - body === 2 || (buffer[body + 2] as number) < FAILURE;
      this.#acknowledgement(client, type, checkedPacketId(readUint16(buffer, body)), accepted);
    } else if (type === PINGREQ) this.output.frame(PONG, 0);
    else if (overtaking) return false;
    else this.#request(client, type, new FieldReader(buffer, body, end));
    const { received } = this.#broker.exchange.traffic;
    received.packets++;
    received.bytes += end - start;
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
    // A device that hangs up while it waits for its password check is not worth one.
    const awaitsCheck = !this.pass.loggedIn && this.pass.claimedName !== undefined;
    if (!this.#answering || awaitsCheck) this.#end(LINGER_MS);
  }

  failed(error: unknown): void {
    if (!this.closing) this.pass.expel(error);
  }

  async #connect(packet: Buffer, body: number): Promise<void> {
    const { handshake } = this.#broker;
    const request = await handshake.read(packet, body);
    if (this.closing) return;
    if ('refusal' in request) {
      if (request.connack) this.output.frame(rawFrame(request.connack), 0);
      throw request.refusal;
    }
    await admit(this.#broker, this, request, (client, terms) => {
      this.client = client;
      this.output.frame(rawFrame(handshake.accept(request, terms)), 0);
      if (terms.keepaliveSeconds > 0) this.#watchSilence(terms.keepaliveSeconds * 1500, 0);
    }).catch((refusal: Refusal) => {
      if (!this.closing) this.output.frame(rawFrame(handshake.refuse(request, refusal)), 0);
      this.#end(LINGER_MS);
    });
  }

  #request(client: ConnectedClient, type: number, packet: FieldReader): void {
    const { version } = client;
    if (type === SUBSCRIBE) this.#answerFirst(answerSubscribe(client, readSubscribe(packet, version)));
    else if (type === UNSUBSCRIBE) this.#answerFirst(answerUnsubscribe(client, readUnsubscribe(packet, version)));
    else if (type === DISCONNECT) this.#disconnect(client, readDisconnect(packet, version));
    else throw new Refusal('protocol_error', `it sent a packet of type ${type}, which a connected client may not`);
  }

  #answerFirst(answer: Promise<void>): void {
    const answered = (): void => {
      this.#answering = false;
      // What is waiting goes first: a run of SUBSCRIBE packets could otherwise hold it back for long.
      this.#pump();
      this.retry();
    };
    this.#answering = true;
    this.output.leaveTape();
    answer.then(answered, (error: unknown) => this.failed(error));
  }

  #disconnect({ session }: ConnectedClient, request: DisconnectRequest): void {
    if (request.sessionExpirySeconds && !session.persistent)
      throw new Refusal('protocol_error', 'its DISCONNECT asks to keep a session that its CONNECT did not');
    this.#end(LINGER_MS, request);
  }

  #end(lingerMs: number, goodbye?: DisconnectRequest): void {
    if (this.closing) return;
    this.closing = true;
    this.output.leaveTape();
    this.#input.stop();
    clearTimeout(this.#keepalive);
    // The caller may be in the middle of a delivery, which the will must not interrupt.
    queueMicrotask(() => {
      const { client } = this;
      const stream = this.#stream;
      const expirySeconds = goodbye?.sessionExpirySeconds ?? client?.session.expirySeconds ?? 0;
      client?.leave(grantedExpiry(expirySeconds, this.#broker.config()), goodbye?.sendsWill === false);
      this.pass.release();
      this.#gone.resolve();
      // A client that has said its last leaves no unread bytes, which would turn the close into a reset.
      if ((goodbye || stream.readableEnded) && this.output.finish()) return void stream.destroy();
      this.output.end();
      const linger = setTimeout(() => stream.destroy(), lingerMs).unref();
      stream.once('close', () => clearTimeout(linger));
    });
  }

  #acknowledgement({ session }: ConnectedClient, type: number, packetId: number, accepted: boolean): void {
    if (type === PUBREL) this.#answerAfter(session.receipts.remove(packetId), PUBCOMP, packetId);
    else if (type === PUBREC && accepted) this.#answerAfter(session.released(packetId), PUBREL, packetId);
    else {
      session.acknowledged(packetId, accepted);
      this.#acknowledged = true;
    }
  }

  /** If the store is full the handshake still goes on, and only a crash could repeat it. */
  #answerAfter(write: Pending, type: number, packetId: number): void {
    if (write) void write.catch(ignore).then(() => this.#answerAfter(undefined, type, packetId));
    else if (!this.closing) this.output.acknowledgement(type, packetId);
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

  #pump(): void {
    this.#acknowledged = false;
    if (!this.closing) this.client?.session.backlog.pump();
  }
}
