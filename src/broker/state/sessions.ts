import { steadyNow } from '../../core/clock.ts';
import { Roster } from '../../core/roster.ts';
import { topicFilterProblem } from '../../match/topic.ts';
import type { SessionView } from '../shapes.ts';
import { ClientSession, type SessionClient, type SessionContext } from './session.ts';
import { Subscription } from './subscription.ts';

/** An absence is written down only once it has lasted this long, so that a device which naps wears out no flash. */
const RECORD_ABSENCE_AFTER_MS = 3_600_000;

/** Every session by client id, and its life from first connection to expiry. */
export class ClientSessions {
  /** Clients that are connected now, the most that ever were, and how many have come in all. */
  readonly clients = { connected: 0, most: 0, admitted: 0 };
  readonly #context: SessionContext;
  readonly #ended: (clientId: string) => void;
  readonly #byId = new Roster<string, ClientSession>();
  readonly #stored = new Set<ClientSession>();

  constructor(context: SessionContext, ended: (clientId: string) => void) {
    this.#context = context;
    this.#ended = ended;
    this.#load();
  }

  get storedCount(): number {
    return this.#stored.size;
  }

  get(id: string): ClientSession | undefined {
    return this.#byId.get(id);
  }

  values(): Iterable<ClientSession> {
    return this.#byId.values();
  }

  /** The session with this id, created if need be, and kept for so long after each connection. */
  open(id: string, user: string | undefined, expirySeconds: number): ClientSession {
    const session = this.#byId.get(id) ?? new ClientSession(id, user, this.#context);
    this.#byId.set(id, session);
    session.setExpiry(expirySeconds);
    if (session.stored) this.#stored.add(session);
    void session.save();
    return session;
  }

  attach(session: ClientSession, client: SessionClient): void {
    clearTimeout(session.expiryTimer);
    session.expiresAt = undefined;
    session.client = client;
    session.backlog.attach(client);
    session.resumeReplays();
    this.clients.admitted++;
    this.clients.most = Math.max(this.clients.most, ++this.clients.connected);
  }

  /** A DISCONNECT may have changed the expiry. */
  detach(session: ClientSession, expirySeconds: number): void {
    session.client = undefined;
    this.clients.connected--;
    if (expirySeconds === 0 || !session.persistent) {
      this.end(session);
      return;
    }
    session.setExpiry(expirySeconds);
    session.backlog.detach();
    void session.save();
    this.#expireAt(session, steadyNow() + expirySeconds * 1000);
  }

  /** Its client must be away. */
  end(session: ClientSession): void {
    if (this.#byId.get(session.id) !== session) return;
    this.#byId.delete(session.id);
    this.#stored.delete(session);
    session.destroy();
    this.#ended(session.id);
  }

  /** Records how long each absent client has left. */
  stop(): void {
    for (const session of this.#stored) {
      clearTimeout(session.expiryTimer);
      void session.save(session.expiresAt);
    }
  }

  list(): SessionView[] {
    return [...this.#stored].map(({ id, user, client, subscriptions, backlog }) => ({
      client_id: id,
      user,
      connected: client !== undefined,
      subscriptions: [...subscriptions.keys()],
      backlog: backlog.count,
      backlog_bytes: backlog.bytes,
    }));
  }

  #expireAt(session: ClientSession, expiresAt: number): void {
    session.expiresAt = expiresAt;
    const check = (): void => {
      if (steadyNow() >= expiresAt) this.end(session);
      else {
        void session.save(expiresAt);
        this.#expireAt(session, expiresAt);
      }
    };
    // One more millisecond, since a timer may fire a fraction of one early.
    const wait = Math.min(Math.max(0, expiresAt - steadyNow()) + 1, RECORD_ABSENCE_AFTER_MS);
    session.expiryTimer = setTimeout(check, wait).unref();
  }

  #load(): void {
    const { records } = this.#context;
    for (const record of [...records.sessions.values()]) {
      const session = new ClientSession(record.client, record.user, this.#context);
      session.restore(record);
      this.#byId.set(session.id, session);
      this.#stored.add(session);
      this.#expireAt(session, record.expiresAt ?? steadyNow() + record.expirySeconds * 1000);
    }
    for (const { client, owesRetained = false, ...options } of records.subscriptions.values()) {
      const session = this.#byId.get(client);
      if (session && !topicFilterProblem(options.topic))
        session.subscribe(
          Object.assign(new Subscription(session, options), { saved: true, savedAsOwed: owesRetained }),
        );
      else void records.removeSubscription(client, options.topic);
    }
    for (const { client, step, packetId } of records.handshakes.values()) {
      const session = this.#byId.get(client);
      if (session) session.restoreHandshake(step, packetId);
      else void records.removeHandshake(client, step, packetId);
    }
    for (const { backlog } of this.#stored) backlog.detach();
  }
}
