import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import pino from 'pino';
import { Message } from '../../src/core/message.ts';
import { Metrics } from '../../src/core/metrics.ts';
import { QueueCatalog } from '../../src/queue/catalog.ts';
import { queuesSchema } from '../../src/queue/config.ts';
import type { Group } from '../../src/queue/group.ts';
import type { Lease } from '../../src/queue/lease.ts';
import { DeadLetters } from '../../src/store/dead-letters.ts';
import { Store } from '../../src/store/store.ts';

const log = pino({ level: 'silent' });

/** The queue core on a real store, with no protocol in front. */
export class Core {
  store!: Store;
  deadLetters!: DeadLetters;
  catalog!: QueueCatalog;
  readonly #directory = mkdtempSync(join(tmpdir(), 'edgebridge-queue-'));

  static async open(config: object = {}) {
    const core = new Core();
    const metrics = new Metrics();
    core.store = await Store.open(core.#directory, { log, metrics });
    core.deadLetters = new DeadLetters({ store: core.store, log, metrics });
    core.load(config);
    return core;
  }

  /** Builds the queues afresh from what the store has flushed, as a start does. */
  load(config: object = {}) {
    const { store, deadLetters } = this;
    this.catalog = new QueueCatalog({ store, deadLetters, log, metrics: new Metrics() }, queuesSchema.parse(config));
  }

  async restart(config: object = {}) {
    this.catalog.close();
    await this.store.settle();
    this.load(config);
  }

  publish(queue: string, text: string, key?: string) {
    const headers = key ? { 'partition-key': key } : undefined;
    return this.catalog.queue(queue).publish(new Message({ subject: queue, payload: Buffer.from(text), headers }));
  }

  /** Lets every flush and dispatch that is due happen. */
  async rest() {
    for (let round = 0; round < 3; round++) {
      await this.store.settle();
      await setImmediate();
    }
  }

  async dead() {
    return (await this.deadLetters.list({}, { limit: 1000, offset: 0 })).entries;
  }

  async close() {
    this.catalog.close();
    await this.store.close();
    rmSync(this.#directory, { recursive: true });
  }
}

export function consume(group: Group, prefetch = 100) {
  const texts: string[] = [];
  const leases: Lease[] = [];
  const member = group.join({
    name: 'test',
    protocol: 'test',
    hasRoom: (held) => held < prefetch,
    deliver(lease, { message }) {
      texts.push(message.payload.toString());
      leases.push(lease);
    },
  });
  return { member, texts, leases };
}
