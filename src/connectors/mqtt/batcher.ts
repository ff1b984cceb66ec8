import { steadyNow } from '../../core/clock.ts';
import { OutageError } from '../../core/errors.ts';
import { Fifo } from '../../core/fifo.ts';
import { type Deferred, deferred } from '../../core/waiting.ts';
import { type BatchedPublish, BatchPacker, MAX_BATCH_MESSAGES } from '../../protocol/gateway/batch.ts';
import { BATCH_TOPIC } from '../../protocol/gateway/greeting.ts';
import { type Stamp, stampFor } from '../../protocol/gateway/stamp.ts';
import { MESSAGE_EXPIRY } from '../../protocol/mqtt/properties.ts';
import { BatchLimit } from '../batch-limit.ts';
import { qosFor, retainFor } from '../publish-flags.ts';
import { ownPublication, propertiesOf, type UplinkPublish } from './publication.ts';
import type { MqttPublisher } from './publisher.ts';

/** An outbox hands its messages over in several turns of the event loop. */
const GATHER_MS = 20;
/** Compressing this much holds a Pi up for a few tens of milliseconds. A larger message goes by itself. */
const BATCH_BYTES = 128 << 10;
/** A link that fails after this share of the timeout may have been too slow: the batch also holds up the pings. */
const SLOW_SHARE = 0.1;

interface Entry {
  readonly publication: UplinkPublish;
  readonly publish: BatchedPublish & { stamp: Stamp };
  readonly bytes: number;
  readonly done: Deferred;
}

function propertyBlockOf(publication: UplinkPublish): Buffer {
  const block = propertiesOf(publication, 'batch');
  const { expiresAt } = publication.message;
  if (expiresAt === undefined) return block;
  const expiry = Buffer.of(MESSAGE_EXPIRY, 0, 0, 0, 0);
  expiry.writeUInt32BE(Math.min(Math.max(1, Math.ceil((expiresAt - steadyNow()) / 1000)), 2 ** 32 - 1), 1);
  return Buffer.concat([block, expiry]);
}

/** Packs a session's messages for another gateway. One batch is under way at a time, which keeps their order. */
export class MqttBatcher {
  readonly #publisher: MqttPublisher;
  readonly #waiting = new Fifo<Entry>();
  readonly #limit = new BatchLimit(BATCH_BYTES);
  #packer = new BatchPacker();
  #running = false;

  constructor(publisher: MqttPublisher) {
    this.#publisher = publisher;
  }

  /** For each new connection. */
  reset(): void {
    this.#packer = new BatchPacker();
  }

  publish(publication: UplinkPublish): Promise<void> {
    const { message, topic, options } = publication;
    const { payload, id } = message;
    const propertyBlock = propertyBlockOf(publication);
    const flags = { qos: qosFor(message, options), retain: retainFor(message, options) };
    const publish = { topic, payload, propertyBlock, stamp: stampFor(message), ...flags };
    const done = deferred();
    this.#waiting.push({
      publication,
      publish,
      done,
      bytes: topic.length + payload.length + propertyBlock.length + id.length,
    });
    if (!this.#running) setTimeout(() => this.#run(), GATHER_MS);
    this.#running = true;
    return done.promise;
  }

  async #run(): Promise<void> {
    while (this.#waiting.length > 0) {
      const entries = this.#takeBatch();
      try {
        if (await this.#sendTogether(entries)) for (const { done } of entries) done.resolve();
        else await this.#sendSingly(entries);
      } catch (outage) {
        for (const { done } of [...entries, ...this.#waiting.drain()]) done.reject(outage);
      }
    }
    this.#running = false;
  }

  #takeBatch(): Entry[] {
    const entries = [this.#waiting.shift() as Entry];
    let bytes = entries[0]?.bytes ?? 0;
    for (let next = this.#waiting.at(0); next && entries.length < MAX_BATCH_MESSAGES; next = this.#waiting.at(0)) {
      bytes += next.bytes;
      if (bytes > this.#limit.size) break;
      entries.push(this.#waiting.shift() as Entry);
    }
    return entries;
  }

  /** False if they must go singly, which gets each its own answer. Throws only for an outage. */
  async #sendTogether(entries: readonly Entry[]): Promise<boolean> {
    const { bytes, publication } = entries[0] as Entry;
    if (bytes > BATCH_BYTES || !this.#publisher.toGateway) return false;
    const size = entries.reduce((sum, entry) => sum + entry.bytes, 0);
    const timed = this.#limit.time(size, publication.options.timeout);
    try {
      const batch = this.#packer.pack(entries.map(({ publish }) => publish));
      await this.#publisher.publish(
        ownPublication(BATCH_TOPIC, batch, { ...publication.options, qos: 1, retain: false }),
      );
      timed.arrived();
      return true;
    } catch (error) {
      if (entries.length > 1) timed.failed(SLOW_SHARE);
      this.reset();
      if (error instanceof OutageError) throw error;
      return false;
    }
  }

  async #sendSingly(entries: readonly Entry[]): Promise<void> {
    let outage: OutageError | undefined;
    await Promise.all(
      entries.map(({ publication, done }) =>
        this.#publisher.publish(publication).then(done.resolve, (error) => {
          if (error instanceof OutageError) outage = error;
          done.reject(error);
        }),
      ),
    );
    if (outage) throw outage;
  }
}
