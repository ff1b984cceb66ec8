import { createHmac, randomBytes } from 'node:crypto';
import { steadyNow } from '../../core/clock.ts';
import type { Table } from '../../store/table.ts';

export const SESSION_MS = 30 * 24 * 3_600_000;
const MAX_SESSIONS = 64;

export interface StoredSession {
  digest: string;
  /** On the steady clock. */
  expires: number;
}

/**
 * Console logins. They are held in memory and saved when the disk allows, so that a full card locks nobody out. Only a
 * digest is kept, and the admin key is part of it, so a new admin key ends them all.
 */
export class Sessions {
  readonly #table: Table<StoredSession>;
  readonly #adminKey: () => string | undefined;
  /** Oldest first. */
  readonly #expiries: Map<string, number>;

  constructor(table: Table<StoredSession>, adminKey: () => string | undefined) {
    this.#table = table;
    this.#adminKey = adminKey;
    const stored = [...table.values()].sort((a, b) => a.expires - b.expires);
    this.#expiries = new Map(stored.map(({ digest, expires }) => [digest, expires]));
  }

  /** Gives the token for the cookie. */
  async begin(): Promise<string> {
    const [oldest] = this.#expiries.keys();
    if (oldest !== undefined && this.#expiries.size >= MAX_SESSIONS) this.#remove(oldest);
    const token = randomBytes(24).toString('base64url');
    const session = { digest: this.#digest(token), expires: steadyNow() + SESSION_MS };
    this.#expiries.set(session.digest, session.expires);
    await this.#table.put(session.digest, session).catch(() => {});
    return token;
  }

  isValid(token: string): boolean {
    return (this.#expiries.get(this.#digest(token)) ?? Number.NEGATIVE_INFINITY) > steadyNow();
  }

  async end(token: string): Promise<void> {
    if (this.isValid(token)) await this.#remove(this.#digest(token));
  }

  #remove(digest: string): Promise<void> {
    this.#expiries.delete(digest);
    return this.#table.remove(digest).catch(() => {});
  }

  #digest(token: string): string {
    return createHmac('sha256', this.#adminKey() ?? '')
      .update(token)
      .digest('base64url');
  }
}
