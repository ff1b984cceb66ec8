import { createHash } from 'node:crypto';
import type { DurableLog, Store, Table } from '../../store/store.ts';
import type { SubscriptionOptions } from './subscription.ts';

export interface SessionRecord {
  client: string;
  user?: string | undefined;
  expirySeconds: number;
  /** On the steady clock. Absent, the whole interval starts again with the gateway. */
  expiresAt?: number | undefined;
}

/** `received` is a QoS 2 PUBLISH from the client that awaits its PUBREL; `released` is a PUBREL sent to it. */
export type HandshakeStep = 'received' | 'released';

/** How persistent sessions lie in the store. Each subscription and handshake is a record, so a change is one write. */
export class SessionRecords {
  readonly sessions: Table<SessionRecord>;
  readonly subscriptions: Table<SubscriptionOptions & { client: string; owesRetained?: true | undefined }>;
  readonly handshakes: Table<{ client: string; step: HandshakeStep; packetId: number }>;
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
    this.sessions = store.table('broker-sessions');
    this.subscriptions = store.table('broker-subscriptions');
    this.handshakes = store.table('broker-handshakes');
  }

  log(client: string): DurableLog {
    return this.#store.log(`broker-backlog/${createHash('sha256').update(client).digest('base64url')}`);
  }

  putSubscription(client: string, options: SubscriptionOptions, owesRetained = false): Promise<void> {
    const record = { client, ...options, owesRetained: owesRetained || undefined };
    return this.subscriptions.put(JSON.stringify([client, options.topic]), record);
  }

  removeSubscription(client: string, filter: string): Promise<void> {
    return this.subscriptions.remove(JSON.stringify([client, filter]));
  }

  putHandshake(client: string, step: HandshakeStep, packetId: number): Promise<void> {
    return this.handshakes.put(JSON.stringify([client, step, packetId]), { client, step, packetId });
  }

  removeHandshake(client: string, step: HandshakeStep, packetId: number): Promise<void> {
    return this.handshakes.remove(JSON.stringify([client, step, packetId]));
  }
}
