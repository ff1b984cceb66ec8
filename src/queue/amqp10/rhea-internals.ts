// rhea was written for trusted peers. Everything that reaches into it, to bound what a client can make it do or to work
// round a fault, is in this file. The version is pinned, and the tests in test/queue/amqp10*.test.ts cover each point.
import rhea, { type Connection, type Delivery, type Sender, type Session } from 'rhea';
import { Refusal } from '../../core/refusal.ts';
import { MAX_INTERLEAVED } from '../amqp/client.ts';

/** Both are for one connection. */
export const MAX_SESSIONS = 64;
const MAX_LINKS = 512;
/** How many deliveries a session keeps track of, from the oldest that is unsettled. */
export const SESSION_WINDOW = 8192;
const OUTCOMES = ['received', 'accepted', 'rejected', 'released', 'modified'].flatMap((name, index) => [
  0x23 + index,
  `amqp:${name}:list`,
]);
const SOURCE = [0x28, 'amqp:source:list'];
const TARGET: readonly unknown[] = [0x29, 'amqp:target:list'];
const UNDECODED = 0xffff_ffff;

interface TypedValue {
  descriptor?: { value: unknown };
}

interface Writer {
  write(value: unknown): void;
  toBuffer(): Buffer;
}

interface RheaFrame {
  channel: number;
  payload?: Buffer;
  performative: Record<string, unknown> & { handle: number; first: number; last?: number };
}

interface Tracked {
  id: number;
  data: Buffer[];
  settled: boolean;
  remote_settled: boolean;
}

interface Window {
  deliveries: { get_head(): Tracked | undefined; get_tail(): Tracked | undefined };
}

interface InnerLink {
  credit: number;
  delivery_count: number;
  local: { attach: Record<string, unknown> };
  remote: { attach: object };
  _incomplete?: Tracked & { frames: Buffer[] };
  partBytes?: number;
  is_receiver(): boolean;
}

interface InnerSession {
  links: Record<string, InnerLink>;
  remote: { handles: Record<number, InnerLink | undefined> };
  incoming: Window & { process(session: InnerSession): void };
  outgoing: Window & { next_pending_delivery: number; available(): number };
}

type Handler = 'on_begin' | 'on_attach' | 'on_flow' | 'on_transfer' | 'on_disposition';

interface InnerConnection extends Record<Handler, (frame: RheaFrame) => void> {
  local_channel_map: Record<number, InnerSession>;
  remote_channel_map: Record<number, InnerSession | undefined>;
  accept(socket: object): void;
  input(bytes: Buffer): void;
  eof(): void;
  _process(): void;
  _register(): void;
}

const types = rhea.types as unknown as {
  Reader: new (bytes: Buffer) => { read_constructor(): TypedValue };
  Writer: new () => Writer;
};
const composites = rhea.message as unknown as Record<
  'header' | 'released',
  (fields?: object) => { described(): unknown }
>;
const inner = {
  link: (link: object): InnerLink => link as InnerLink,
  session: (session: Session): InnerSession => session as unknown as InnerSession,
  delivery: (delivery: Delivery): Tracked => delivery as unknown as Tracked,
};

const foreignTargets = new WeakSet<object>();

/** rhea prints a value of any other type on the console, with which a client could flood the journal. */
function ifOfType(descriptors: readonly unknown[], value: unknown): unknown {
  return descriptors.includes((value as TypedValue | undefined)?.descriptor?.value) ? value : undefined;
}

/** The descriptor of the value that the bytes start with, if it has one. The value must have been checked. */
export function readDescriptor(bytes: Buffer): unknown {
  return new types.Reader(bytes).read_constructor().descriptor?.value;
}

export function encodeHeaderSection(fields: object): Buffer {
  const writer = new types.Writer();
  writer.write(composites.header(fields).described());
  return writer.toBuffer();
}

export interface Guards {
  readonly maxMessageBytes: number;
  write(bytes: Buffer): void;
  end(): void;
  /** Whether any link now has a message half received. */
  assembling(any: boolean): void;
  /** rhea has written what it could. */
  processed(): void;
  failed(error: unknown): void;
}

export interface GuardedInput {
  feed(frames: Buffer): void;
  closed(): void;
}

/** Serves a connection whose frames the caller feeds in. Its `message` events carry the bytes, not yet decoded. */
export function acceptGuarded(connection: Connection, guards: Guards): GuardedInput {
  const target = connection as unknown as InnerConnection;
  const around = (
    name: Handler,
    handle: (frame: RheaFrame, session: InnerSession, proceed: () => void) => void,
  ): void => {
    const original = target[name];
    target[name] = (frame) => {
      const session = target.remote_channel_map[frame.channel];
      if (!session && name !== 'on_begin') throw new Error(`channel ${frame.channel} has no session`);
      handle(frame, session as InnerSession, () => original.call(target, frame));
    };
  };
  const links = (): InnerLink[] =>
    Object.values(target.local_channel_map).flatMap((session) => Object.values(session.links));
  const incomplete = (): InnerLink[] => links().filter(({ _incomplete }) => _incomplete);
  let attached = 0;
  let assembling = false;

  around('on_begin', (_frame, _session, proceed) => {
    if (Object.keys(target.local_channel_map).length >= MAX_SESSIONS)
      throw new Error(`at most ${MAX_SESSIONS} sessions`);
    proceed();
  });
  around('on_attach', ({ performative }, session, proceed) => {
    const open = new Set(links());
    if (open.size >= MAX_LINKS) throw new Error(`at most ${MAX_LINKS} links`);
    // rhea finds links by name alone, but a sender and a receiver may share one, as Proton's do by default.
    const { name, handle } = performative;
    performative.name = String(attached++);
    // rhea drops a target that it does not know, so a transaction coordinator would pass for a link with no target.
    const { descriptor } = (performative.target ?? {}) as TypedValue;
    if (descriptor && !TARGET.includes(descriptor.value)) foreignTargets.add(performative);
    performative.source = ifOfType(SOURCE, performative.source);
    performative.target = ifOfType(TARGET, performative.target);
    for (const [old, link] of Object.entries(session.remote.handles)) {
      if (!open.has(link as InnerLink)) delete session.remote.handles[Number(old)];
    }
    proceed();
    (session.remote.handles[handle] as InnerLink).local.attach.name = name;
    performative.name = name;
  });
  around('on_flow', ({ performative }, session, proceed) => {
    // We never ask a publisher to drain. rhea would take its word for the credit, and complain on the console.
    if (session.remote.handles[performative.handle]?.is_receiver()) performative.drain = false;
    proceed();
  });
  around('on_transfer', (frame, session, proceed) => {
    const link = session.remote.handles[frame.performative.handle];
    if (!link || link.credit <= 0) throw new Error('a transfer came with no credit');
    frame.payload ??= Buffer.alloc(0);
    link.partBytes = (link._incomplete ? (link.partBytes ?? 0) : 0) + Math.max(1, frame.payload.length);
    if (link.partBytes > guards.maxMessageBytes) {
      throw new Refusal(
        'packet_too_large',
        `a message has at most ${guards.maxMessageBytes} bytes (broker.max_packet_size)`,
      );
    }
    const { aborted, more } = frame.performative;
    if (more && !link._incomplete && incomplete().length >= MAX_INTERLEAVED) {
      throw new Error(`at most ${MAX_INTERLEAVED} messages may be half sent at once`);
    }
    assembling ||= Boolean(more);
    // A part would keep the whole of the read that it came in.
    if (more) frame.payload = Buffer.from(frame.payload);
    // rhea would hand on what it had of an aborted delivery as if it were whole.
    Object.assign(frame.performative, aborted ? { more: true } : {}, { message_format: UNDECODED });
    proceed();
    if (!aborted || !link._incomplete) return;
    Object.assign(link._incomplete, { settled: true, frames: [] });
    Object.assign(link, { _incomplete: undefined, delivery_count: link.delivery_count + 1, issue_flow: true });
    target._register();
  });
  around('on_disposition', ({ performative }, session, proceed) => {
    // rhea visits every number in the range, and takes one below its oldest for another delivery.
    const { deliveries } = performative.role ? session.outgoing : session.incoming;
    const last = Math.min(performative.last ?? performative.first, deliveries.get_tail()?.id ?? -1);
    const first = Math.max(performative.first, deliveries.get_head()?.id ?? 0);
    if (first > last) return;
    Object.assign(performative, { first, last });
    // rhea's setter would turn undefined into an AMQP null, which it also prints.
    if (!ifOfType(OUTCOMES, performative.state)) Object.defineProperty(performative, 'state', { value: undefined });
    proceed();
  });

  // This runs in a tick of its own, where an exception would end the process.
  const { _process } = target;
  target._process = () => {
    try {
      _process.call(target);
      guards.processed();
    } catch (error) {
      guards.failed(error);
    }
  };

  target.accept({ on: () => {}, write: guards.write, end: guards.end });
  const feed = (frames: Buffer): void => {
    target.input(frames);
    if (!assembling) return;
    assembling = incomplete().length > 0;
    guards.assembling(assembling);
  };
  return { feed, closed: () => target.eof() };
}

/** rhea would merge this outcome with its neighbour's, and report a refused message as accepted. */
export function settleAlone(delivery: Delivery, settle: () => void): void {
  const session = inner.session(delivery.link.session);
  session.incoming.process(session);
  settle();
  session.incoming.process(session);
}

/** Whether the client's target is no queue but, say, a transaction coordinator. */
export function hasForeignTarget(link: object): boolean {
  return foreignTargets.has(inner.link(link).remote.attach);
}

/** Sets a field of the attach frame that answers the client's. */
export function answerAttach(link: object, fields: Record<string, unknown>): void {
  Object.assign(inner.link(link).local.attach, fields);
}

/** rhea takes a delivery off the credit only when it writes it. */
export function creditOf(sender: Sender): number {
  return inner.link(sender).credit;
}

/** Whether the delivery has been written. If so its bytes are let go, which rhea would keep until it is settled. */
export function releaseIfWritten(delivery: Delivery): boolean {
  const written = delivery.id < inner.session(delivery.link.session).outgoing.next_pending_delivery;
  if (written) inner.delivery(delivery).data = [];
  return written;
}

/** Settles a delivery ahead of its receiver, with the receiver's outcome or, if it gave none, as released. */
export function settleFirst(delivery: Delivery): void {
  delivery.update(true, (delivery.remote_state ?? composites.released()).described());
}

/** Stops tracking a delivery. One that stayed would in the end fill the window and stall its whole session. */
export function forget(delivery: Delivery): void {
  Object.assign(inner.delivery(delivery), { settled: true, remote_settled: true });
  schedule(delivery.link.connection);
}

/** Has rhea write what is due, which not every change does by itself. */
export function schedule(connection: Connection): void {
  (connection as unknown as InnerConnection)._register();
}

/** The oldest delivery of a session that has no room for another. */
export function blockingDelivery(session: Session): Delivery | undefined {
  const { outgoing } = inner.session(session);
  return outgoing.available() > 0 ? undefined : (outgoing.deliveries.get_head() as unknown as Delivery);
}
