import { createHmac, randomBytes } from 'node:crypto';
import { steadyNow } from '../../core/clock.ts';
import type { Table } from '../../store/table.ts';

export const SESSION_MS = 30 * 24 * 3_600_000;
const MAX_SESSIONS = 64;

export interface StoredSession {
  digest: string;
  /** On the steady clock. */
  expires: number;
  /** Tells which admin key it was made under. Absent in a row from 0.2.0. */
  seal?: string;
}

/**
 * Console logins. They are held in memory and saved when the disk allows, so that a full card locks nobody out. Only a
 * digest is kept, and the admin key is part of it, so a new admin key ends them all at once.
 */
export class Sessions {
  readonly #table: Table<StoredSession>;
  readonly #adminKey: () => string | undefined;
  /** Oldest first. */
  readonly #sessions: Map<string, StoredSession>;

  constructor(table: Table<StoredSession>, adminKey: () => string | undefined) {
    this.#table = table;
    this.#adminKey = adminKey;
    const stored = [...table.values()].sort((a, b) => a.expires - b.expires);
    this.#sessions = new Map(stored.map((session) => [session.digest, session]));
  }

  /** Gives the token for the cookie. */
  async begin(): Promise<string> {
    const [oldest] = this.#sessions.keys();
    if (oldest !== undefined && this.#sessions.size >= MAX_SESSIONS) this.#remove(oldest);
    const token = randomBytes(24).toString('base64url');
    await this.#save({ digest: this.#digest(token), expires: steadyNow() + SESSION_MS });
    return token;
  }

  /** Deletes those of another admin key, which would work again if that key came back. */
  async dropOutdated(): Promise<void> {
    const changes = [...this.#sessions.values()].map((session) => {
      if (session.seal === undefined) return this.#save(session);
      return session.seal === this.#sealOf(session) ? undefined : this.#remove(session.digest);
    });
    await Promise.all(changes);
  }

  isValid(token: string): boolean {
    return (this.#sessions.get(this.#digest(token))?.expires ?? Number.NEGATIVE_INFINITY) > steadyNow();
  }

  async end(token: string): Promise<void> {
    if (this.isValid(token)) await this.#remove(this.#digest(token));
  }

  #save(session: StoredSession): Promise<void> {
    const sealed = { ...session, seal: this.#sealOf(session) };
    this.#sessions.set(sealed.digest, sealed);
    return this.#table.put(sealed.digest, sealed).catch(() => {});
  }

  #sealOf({ digest }: StoredSession): string {
    return this.#digest(`seal ${digest}`);
  }

  #remove(digest: string): Promise<void> {
    this.#sessions.delete(digest);
    return this.#table.remove(digest).catch(() => {});
  }

  #digest(token: string): string {
    return createHmac('sha256', this.#adminKey() ?? '')
      .update(token)
      .digest('base64url');
  }
}
