import type { Login } from '../../broker/logins/login.ts';
import { describeError } from '../../core/errors.ts';
import { Refusal } from '../../core/refusal.ts';
import { type Admission, type AmqpConnection, MAX_INTERLEAVED } from '../amqp/client.ts';
import { Peer } from '../amqp/peer.ts';
import { Channel } from './channel.ts';
import { type Amqp091Frame, defs, type Fields, framing, methodName } from './codec.ts';
import { FRAME_OVERHEAD } from './content.ts';
import type { ConnectionContext } from './context.ts';
import { Fault } from './fault.ts';
import { checkVirtualHost, readCredentials, readTuning, START, TUNING, type Tuning } from './handshake.ts';

const { FRAME_METHOD, FRAME_HEADER, FRAME_BODY, FRAME_HEARTBEAT } = defs.constants;
const PROTOCOL_HEADER = Buffer.from(framing.PROTOCOL_HEADER);
const FRAME_BYTES_BEFORE_TUNING = 16_384;
const MAX_OPEN_CHANNELS = 256;

type State = 'header' | 'start-ok' | 'logging in' | 'tune-ok' | 'open' | 'running' | 'closing';

class Amqp091ServerConnection implements AmqpConnection {
  readonly #admission: Admission;
  readonly #peer: Peer;
  readonly #input = new framing.UnparsedBytes();
  readonly #channels = new Map<number, Channel>();
  #state: State = 'header';
  #tuning: Tuning = { ...TUNING, frameMax: FRAME_BYTES_BEFORE_TUNING };
  #login: Login | undefined;
  #context: ConnectionContext | undefined;
  #assembling = 0;
  #heartbeat: NodeJS.Timeout | undefined;

  constructor(admission: Admission) {
    this.#admission = admission;
    this.#peer = new Peer(admission, {
      read: (bytes) => this.#read(bytes),
      drained: () => {
        for (const channel of this.#channels.values()) channel.consuming.wake();
      },
      stalled: ({ message }) => this.#fail(new Fault('RESOURCE_ERROR', message), 0, 0),
      closed: () => void this.#stop(),
    });
  }

  close(reason: string): void {
    this.#end(defs.ConnectionClose, new Fault('CONNECTION_FORCED', reason).closeFields(0));
  }

  #read(bytes: Buffer): void {
    if (this.#state === 'closing') return;
    // Most reads hold whole frames, and need no copy.
    const buffered = this.#input.bytes.length > 0 || this.#state === 'header';
    if (buffered) this.#input.append(bytes);
    if (this.#state === 'header' && !this.#readProtocolHeader()) return;
    let rest = buffered ? this.#input.bytes : bytes;
    while (!this.#peer.blocked && (this.#state as State) !== 'closing') {
      let frame: Amqp091Frame | false = false;
      let method = 0;
      try {
        frame = framing.parseFrame(rest, this.#tuning.frameMax - FRAME_OVERHEAD);
        if (!frame) break;
        rest = frame.rest;
        if (frame.type === FRAME_METHOD) method = frame.payload.readUInt32BE(0);
        this.#handle(frame, method);
      } catch (error) {
        this.#fail(Fault.from(error), frame ? frame.channel : 0, method);
      }
    }
    if (buffered) this.#input.keepOnly(rest);
    else if (rest.length > 0) this.#input.append(rest);
  }

  #readProtocolHeader(): boolean {
    const { bytes } = this.#input;
    if (bytes.length < PROTOCOL_HEADER.length) return false;
    if (!PROTOCOL_HEADER.equals(bytes.subarray(0, PROTOCOL_HEADER.length))) {
      this.#admission.pass.refuse(new Refusal('protocol_error', 'the client does not speak AMQP 0.9.1'));
      this.#peer.write(PROTOCOL_HEADER);
      this.#peer.end();
      return false;
    }
    this.#input.keepOnly(bytes.subarray(PROTOCOL_HEADER.length));
    this.#send(defs.ConnectionStart, START);
    this.#state = 'start-ok';
    return true;
  }

  #handle(frame: Amqp091Frame, method: number): void {
    const { type, channel: id } = frame;
    if (type === FRAME_HEARTBEAT && id === 0) return;
    if (type !== FRAME_METHOD && type !== FRAME_HEADER && type !== FRAME_BODY) {
      throw new Fault('FRAME_ERROR', `unexpected frame type ${type}`);
    }
    const channel = this.#channels.get(id);
    if (channel && method !== defs.ChannelOpen) channel.handle(frame, method);
    else if (type !== FRAME_METHOD) throw new Fault('UNEXPECTED_FRAME', `content on channel ${id}, which is not open`);
    else if (id === 0) this.#call(method, defs.decode(method, Buffer.from(frame.payload.subarray(4))));
    else this.#openChannel(id, method);
  }

  #call(method: number, fields: Fields): void {
    const state = this.#state;
    if (method === defs.ConnectionClose) {
      this.#end(defs.ConnectionCloseOk, {});
    } else if (method === defs.ConnectionStartOk && state === 'start-ok') {
      this.#logIn(fields);
    } else if (method === defs.ConnectionTuneOk && state === 'tune-ok') {
      this.#tuning = readTuning(fields);
      this.#beat(this.#tuning.heartbeat);
      this.#state = 'open';
    } else if (method === defs.ConnectionOpen && state === 'open') {
      checkVirtualHost(fields);
      this.#context = this.#createContext(this.#login as Login);
      this.#send(defs.ConnectionOpenOk, {});
      this.#state = 'running';
    } else if (method === defs.ConnectionUpdateSecret) {
      throw new Fault('NOT_IMPLEMENTED', methodName(method));
    } else {
      throw new Fault('COMMAND_INVALID', `unexpected ${methodName(method)}`);
    }
  }

  #logIn(fields: Fields): void {
    const { username, password } = readCredentials(fields);
    const name = fields.clientProperties.connection_name;
    this.#state = 'logging in';
    this.#admission.pass.logIn(username, password, typeof name === 'string' ? name : undefined).then(
      (login) => {
        if (this.#state === 'closing') return;
        this.#login = login;
        this.#state = 'tune-ok';
        this.#send(defs.ConnectionTune, TUNING);
      },
      (error: unknown) => {
        this.#end(defs.ConnectionClose, new Fault('ACCESS_REFUSED', describeError(error)).closeFields(0));
      },
    );
  }

  #createContext(login: Login): ConnectionContext {
    const { catalog, maxMessageBytes, pass } = this.#admission;
    return {
      peer: this.#peer,
      catalog,
      pass,
      login,
      frameMax: this.#tuning.frameMax,
      maxMessageBytes,
      assembling: (change) => {
        if (this.#assembling + change > MAX_INTERLEAVED * maxMessageBytes) {
          throw new Fault('RESOURCE_ERROR', 'too many large messages are half sent on this connection');
        }
        this.#assembling += change;
        if (change > 0) this.#peer.reserve(change);
        else if (this.#assembling === 0) this.#peer.release();
      },
      forget: (channel) => {
        if (this.#channels.get(channel.id) === channel) this.#channels.delete(channel.id);
      },
    };
  }

  #openChannel(id: number, method: number): void {
    if (!this.#context) throw new Fault('COMMAND_INVALID', 'the connection is not open yet');
    if (method !== defs.ChannelOpen) throw new Fault('CHANNEL_ERROR', `channel ${id} is not open`);
    if (this.#channels.has(id)) throw new Fault('CHANNEL_ERROR', `channel ${id} is already open`);
    if (id > this.#tuning.channelMax || this.#channels.size >= MAX_OPEN_CHANNELS) {
      throw new Fault(
        'NOT_ALLOWED',
        `at most ${MAX_OPEN_CHANNELS} channels, numbered up to ${this.#tuning.channelMax}`,
      );
    }
    const channel = new Channel(id, this.#context);
    this.#channels.set(id, channel);
    channel.send(defs.ChannelOpenOk, { channelId: Buffer.alloc(0) });
  }

  /** Beats twice in each interval, and gives up on a client that is silent for two. */
  #beat(seconds: number): void {
    if (seconds === 0) return;
    const peer = this.#peer;
    let { received } = peer;
    let silentTicks = 0;
    this.#heartbeat = setInterval(() => {
      silentTicks = peer.received === received && !peer.waiting ? silentTicks + 1 : 0;
      received = peer.received;
      if (silentTicks < 4) peer.write(framing.HEARTBEAT_BUF);
      else this.#fail(new Fault('CONNECTION_FORCED', `no heartbeat for ${2 * seconds} s`), 0, 0);
    }, seconds * 500).unref();
  }

  #send(method: number, fields: object): void {
    this.#peer.write(defs.encodeMethod(method, 0, fields));
  }

  #fail(fault: Fault, channelId: number, method: number): void {
    const channel = fault.endsConnection ? undefined : this.#channels.get(channelId);
    if (channel) {
      channel.fail(fault, method || defs.BasicPublish);
      return;
    }
    this.#admission.pass.refuse(fault.refusal());
    this.#end(defs.ConnectionClose, fault.closeFields(method));
  }

  /** The last frame follows the confirms of everything that was published. */
  #end(method: number, fields: object): void {
    if (this.#state === 'closing') return;
    const spoken = this.#state !== 'header';
    void this.#stop().then(() => {
      if (spoken) this.#send(method, fields);
      this.#peer.end();
    });
  }

  async #stop(): Promise<void> {
    this.#state = 'closing';
    clearInterval(this.#heartbeat);
    await Promise.all([...this.#channels.values()].map((channel) => channel.stop()));
  }
}

export function serve(admission: Admission): AmqpConnection {
  return new Amqp091ServerConnection(admission);
}
