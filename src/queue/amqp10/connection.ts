import rhea, {
  type AmqpError,
  type ConnectionOptions,
  type EventContext,
  type Receiver,
  type Connection as RheaConnection,
  type Sender,
} from 'rhea';
import type { Login } from '../../broker/logins/login.ts';
import { describeError } from '../../core/errors.ts';
import { Refusal } from '../../core/refusal.ts';
import { ignore } from '../../core/waiting.ts';
import { countGarbage } from '../../platform/buffer-garbage.ts';
import { type Admission, type AmqpConnection, readPlainCredentials, type SaslCredentials } from '../amqp/client.ts';
import { Peer } from '../amqp/peer.ts';
import { ConsumerLink } from './consumer-link.ts';
import { HEADER_BYTES, MAX_FRAME_BYTES, soundFrames } from './frames.ts';
import { type LinkContext, toAmqpError } from './link-context.ts';
import { PublisherLink } from './publisher-link.ts';
import { acceptGuarded, type GuardedInput, MAX_SESSIONS, SESSION_WINDOW } from './rhea-internals.ts';

/** The least that the specification lets a client ask for. */
const MIN_FRAME_BYTES = 512;
const NO_BYTES = Buffer.alloc(0);
const SASL_HEADER = Buffer.from('AMQP\x03\x01\x00\x00');
const PLAIN_HEADER = Buffer.from('AMQP\x00\x01\x00\x00');
const IDLE_TIMEOUT_MS = 60_000;
const MIN_IDLE_TIMEOUT_MS = 100;

type Link = Sender | Receiver;

class Amqp10ServerConnection implements AmqpConnection {
  readonly #admission: Admission;
  readonly #peer: Peer;
  readonly #connection: RheaConnection;
  readonly #input: GuardedInput;
  readonly #links = new Map<Link, ConsumerLink | PublisherLink>();
  #unread: Buffer = NO_BYTES;
  #login: Login | undefined;
  #greeted = false;
  /** A protocol header comes first, and again after SASL. */
  #headerDue = true;
  #loggingIn = false;
  #closing = false;

  constructor(admission: Admission) {
    this.#admission = admission;
    this.#peer = new Peer(admission, {
      read: (bytes) => this.#read(bytes),
      drained: () => {
        for (const link of this.#links.values()) if (link instanceof ConsumerLink) link.member.wake();
      },
      stalled: (refusal) => this.#fail(refusal),
      closed: () => {
        this.#closing = true;
        void this.#stopLinks(() => true);
        this.#input.closed();
      },
    });
    this.#connection = this.#createConnection();
    this.#listen();
    this.#input = acceptGuarded(this.#connection, {
      maxMessageBytes: admission.maxMessageBytes,
      write: (bytes) => this.#peer.write(bytes),
      // Later, so that a close frame which says why goes first.
      end: () => setImmediate(() => this.#closing || this.#peer.end()),
      // A message does not say how large it will be.
      assembling: (any) => (any ? this.#peer.reserve(admission.maxMessageBytes) : this.#peer.release()),
      processed: () => {
        for (const link of this.#links.values()) if (link instanceof ConsumerLink) link.processed();
      },
      failed: (error) => this.#fail(error),
    });
  }

  close(reason: string): void {
    this.#end({ condition: 'amqp:connection:forced', description: reason });
  }

  #createConnection(): RheaConnection {
    // A container for each connection, since rhea tells a SASL mechanism nothing about whose login it is checking.
    const container = rhea.create_container({ id: 'edgebridge', autoaccept: false, credit_window: 0 });
    const mechanism = (read: (response: Buffer) => SaslCredentials) => () => {
      const state = {
        outcome: false,
        start: async (response: Buffer): Promise<void> => {
          state.outcome = await this.#logIn(read(response));
        },
      };
      return state;
    };
    container.sasl_server_mechanisms = { PLAIN: mechanism(readPlainCredentials), ANONYMOUS: mechanism(() => ({})) };
    if ('authorized' in this.#admission.socket && this.#admission.socket.authorized) {
      container.sasl_server_mechanisms.EXTERNAL = mechanism(() => ({}));
    }
    container.on('error', (error) => this.#fail(error));
    return container.create_connection({
      max_frame_size: MAX_FRAME_BYTES,
      channel_max: MAX_SESSIONS - 1,
      idle_time_out: IDLE_TIMEOUT_MS,
      session_buffer_size: SESSION_WINDOW,
      offered_capabilities: ['ANONYMOUS-RELAY'],
      properties: { product: 'edgebridge' },
      reconnect: false,
    } as unknown as ConnectionOptions);
  }

  #listen(): void {
    const on = (event: string, listener: (context: EventContext) => unknown): unknown =>
      this.#connection.on(event, listener);
    on('connection_open', () => this.#opened());
    on('sender_open', ({ sender }) =>
      this.#attach(sender as Sender, (context) => new ConsumerLink(sender as Sender, context)),
    );
    on('receiver_open', ({ receiver }) =>
      this.#attach(receiver as Receiver, (context) => new PublisherLink(receiver as Receiver, context)),
    );
    on('sender_close', ({ sender }) => this.#stopLinks((link) => link === sender));
    on('receiver_close', ({ receiver }) => this.#stopLinks((link) => link === receiver));
    on('session_close', ({ session }) => this.#stopLinks((link) => link.session === session));
    on('connection_close', () => this.#stopLinks(() => true));
    on('disconnected', ignore);
    this.#connection.on('protocol_error', (error) => this.#fail(error));
  }

  #opened(): void {
    const { max_frame_size, idle_time_out, container_id } = this.#connection;
    this.#admission.pass.clientId = String(container_id);
    if (!this.#login) throw new Error('the client has not logged in');
    if (!(Number(max_frame_size ?? MAX_FRAME_BYTES) >= MIN_FRAME_BYTES)) {
      throw new Error(`max-frame-size must be at least ${MIN_FRAME_BYTES}`);
    }
    if (!(Number(idle_time_out || IDLE_TIMEOUT_MS) >= MIN_IDLE_TIMEOUT_MS)) {
      throw new Error(`idle-time-out must be at least ${MIN_IDLE_TIMEOUT_MS} ms`);
    }
  }

  /** Hands rhea only whole frames that have been checked, since it would itself buffer a frame of any size. */
  #read(bytes: Buffer): void {
    if (this.#closing) return;
    countGarbage(bytes.length);
    let unread = bytes.length > 0 ? Buffer.concat([this.#unread, bytes]) : this.#unread;
    while (unread.length >= HEADER_BYTES && !this.#loggingIn && !this.#closing && !this.#peer.blocked) {
      if (!this.#greeted && !this.#greet(unread.subarray(0, HEADER_BYTES))) break;
      const { length, fault } = this.#headerDue ? { length: HEADER_BYTES } : soundFrames(unread, !this.#login);
      this.#headerDue = false;
      if (length > 0) this.#input.feed(unread.subarray(0, length));
      if (fault) this.#fail(fault);
      if (length === 0) break;
      unread = unread.subarray(length);
    }
    this.#unread = unread.length > 0 ? unread : NO_BYTES;
    if (this.#loggingIn && unread.length > MAX_FRAME_BYTES) this.#fail(new Error('too much came ahead of the login'));
  }

  /** Whether reading may go on past the protocol header. A client that skips SASL is anonymous. */
  #greet(header: Buffer): boolean {
    this.#greeted = true;
    if (header.equals(SASL_HEADER)) return true;
    const demandSasl = (): void => {
      this.#peer.write(SASL_HEADER);
      this.#peer.end();
    };
    if (header.equals(PLAIN_HEADER)) {
      void this.#logIn({}).then((admitted) => admitted || demandSasl());
    } else {
      this.#admission.pass.refuse(new Refusal('protocol_error', 'the client does not speak AMQP 1.0'));
      demandSasl();
    }
    return false;
  }

  async #logIn({ username, password }: SaslCredentials): Promise<boolean> {
    this.#loggingIn = true;
    this.#login = await this.#admission.pass.logIn(username, password).catch(() => undefined);
    // By then rhea has sent the outcome.
    setImmediate(() => {
      this.#loggingIn = !this.#login;
      this.#headerDue = true;
      if (this.#login) this.#read(NO_BYTES);
      else this.#peer.end();
    });
    return this.#login !== undefined;
  }

  #attach(link: Link, create: (context: LinkContext) => ConsumerLink | PublisherLink): void {
    const { catalog, pass, maxMessageBytes } = this.#admission;
    if (!this.#login) throw new Error('the client has not logged in');
    try {
      this.#links.set(link, create({ peer: this.#peer, catalog, pass, login: this.#login, maxMessageBytes }));
    } catch (error) {
      pass.refuse(error);
      link.close(toAmqpError(error));
    }
  }

  async #stopLinks(chosen: (link: Link) => boolean): Promise<void> {
    // Outcomes that came just ahead of the detach are reported in rhea's next tick, and must count.
    await new Promise((resolve) => process.nextTick(resolve));
    const stopping = [...this.#links].filter(([link]) => chosen(link));
    for (const [link] of stopping) this.#links.delete(link);
    await Promise.all(stopping.map(([, served]) => served.stop()));
  }

  #fail(error: unknown): void {
    if (this.#closing) return;
    const refusal = error instanceof Refusal ? error : new Refusal('protocol_error', describeError(error));
    this.#end(toAmqpError(this.#admission.pass.refuse(refusal)));
  }

  /** The close frame follows the outcomes of everything that was published. */
  #end(error: AmqpError): void {
    if (this.#closing) return;
    this.#closing = true;
    void this.#stopLinks(() => true).then(() => {
      this.#connection.close(error);
      setImmediate(() => this.#peer.end());
    });
  }
}

export function serve(admission: Admission): AmqpConnection {
  return new Amqp10ServerConnection(admission);
}
