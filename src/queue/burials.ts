import { describeError } from '../core/errors.ts';
import { Fifo } from '../core/fifo.ts';
import type { Group } from './group.ts';
import type { Entry } from './group-progress.ts';

/** One nack can reject a thousand messages of the largest size, and each is in memory until its flush. */
const MAX_UNFLUSHED_BYTES = 2 << 20;
const BYTES_PER_LETTER = 500;
const RETRY_MS = 5000;

interface Burial {
  readonly entry: Entry;
  readonly code: string;
  readonly reason: string;
}

/** Moves the messages that a group gives up to the dead letters. Each stays in its queue until its letter is on disk. */
export class Burials {
  readonly #group: Group;
  readonly #ended: (entry: Entry, buried: boolean) => void;
  readonly #waiting = new Fifo<Burial>();
  #unflushedBytes = 0;
  #retry: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(group: Group, ended: (entry: Entry, buried: boolean) => void) {
    this.#group = group;
    this.#ended = ended;
  }

  add(burial: Burial): void {
    this.#waiting.push(burial);
    this.#advance();
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#retry);
  }

  #advance(): void {
    while (!this.#closed && !this.#retry && this.#unflushedBytes < MAX_UNFLUSHED_BYTES) {
      const burial = this.#waiting.shift();
      if (!burial) return;
      void this.#bury(burial);
    }
    if (this.#unflushedBytes >= MAX_UNFLUSHED_BYTES) this.#group.queue.context.store.hurry();
  }

  async #bury(burial: Burial): Promise<void> {
    const { entry, code, reason } = burial;
    const { queue, name, backlog } = this.#group;
    const message = entry.settled ? undefined : backlog.load(entry)?.message;
    if (!message) return this.#ended(entry, false);
    const bytes = message.payload.length + BYTES_PER_LETTER;
    const extra_info = { queue: queue.name, group: name };
    this.#unflushedBytes += bytes;
    try {
      await queue.context.deadLetters.add(message, {
        route_id: '',
        binding_id: '',
        sender_id: '',
        source_id: queue.topic,
        address: queue.topic,
        category: 'queue',
        error_code: code,
        reason,
        attempts: entry.deliveries,
        extra_info,
      });
      this.#ended(entry, true);
    } catch (error) {
      const fields = { ...extra_info, cause: describeError(error) };
      queue.context.warnings.warn('bury', fields, 'a dead letter waits in its queue');
      this.#waiting.push(burial);
      this.#retry ??= setTimeout(() => {
        this.#retry = undefined;
        this.#advance();
      }, RETRY_MS).unref();
    }
    this.#unflushedBytes -= bytes;
    this.#advance();
  }
}
