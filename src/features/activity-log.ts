import { Message } from '../core/message.ts';
import { ignore } from '../core/waiting.ts';
import { decodeMessage, encodeMessage } from '../store/message-codec.ts';
import type { DurableLog, Store } from '../store/store.ts';

export const ACTIVITY_LOG_LENGTH = 1000;

/** The latest things that happened, for people to read. A store that takes no writes leaves a gap. */
export class ActivityLog<Entry extends object> {
  readonly #store: Store;
  readonly #log: DurableLog;

  constructor(store: Store, name: string) {
    this.#store = store;
    this.#log = store.log(name);
  }

  add(entry: Entry): void {
    // As a message, its time is corrected when the clock is set.
    const record = encodeMessage(new Message({ subject: '', payload: Buffer.from(JSON.stringify(entry)) }));
    this.#log.append(record).catch(ignore);
    this.#log.trim(this.#log.end - ACTIVITY_LOG_LENGTH).catch(ignore);
  }

  /** Resolves once everything written to the store so far is flushed, or has failed. */
  stored(): Promise<void> {
    return this.#store.settle();
  }

  /** Newest first. */
  async latest(count: number): Promise<(Entry & { ts: number })[]> {
    await this.stored();
    const entries = this.#log.read(0, ACTIVITY_LOG_LENGTH).slice(-count);
    return entries.reverse().map(({ record }) => {
      const { message } = decodeMessage(record);
      return { ts: message.receivedAt, ...(message.json() as Entry) };
    });
  }
}
