import { describeError } from '../core/errors.ts';
import { Fifo } from '../core/fifo.ts';
import type { QueueContext } from './context.ts';
import type { GroupProgress } from './group-progress.ts';
import type { Entry } from './lease.ts';

/** One nack can reject a thousand messages of the largest size, and each is in memory until its flush. */
const MAX_UNFLUSHED_BYTES = 2 << 20;
const BYTES_PER_LETTER = 500;
const RETRY_MS = 5000;

interface SourceGroup {
  readonly name: string;
  readonly queue: { readonly name: string; readonly topic: string; readonly context: QueueContext };
  readonly progress: GroupProgress;
}

interface FailedMessage {
  readonly entry: Entry;
  readonly code: string;
  readonly reason: string;
}

/** Moves the messages that a group gives up to the dead letters. Each stays in its queue until its letter is on disk. */
export class DeadLetterWriter {
  readonly #group: SourceGroup;
  readonly #ended: (entry: Entry, written: boolean) => void;
  readonly #waiting = new Fifo<FailedMessage>();
  #unflushedBytes = 0;
  #retry: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(group: SourceGroup, ended: (entry: Entry, written: boolean) => void) {
    this.#group = group;
    this.#ended = ended;
  }

  add(failed: FailedMessage): void {
    this.#waiting.push(failed);
    this.#advance();
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#retry);
  }

  #advance(): void {
    while (!this.#closed && !this.#retry && this.#unflushedBytes < MAX_UNFLUSHED_BYTES) {
      const failed = this.#waiting.shift();
      if (!failed) return;
      void this.#write(failed);
    }
    if (this.#unflushedBytes >= MAX_UNFLUSHED_BYTES) this.#group.queue.context.store.hurry();
  }

  async #write(failed: FailedMessage): Promise<void> {
    const { entry, code, reason } = failed;
    const { queue, name, progress } = this.#group;
    const message = entry.settled ? undefined : progress.load(entry)?.message;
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
      queue.context.warnings.warn('dead-letter', fields, 'a dead letter waits in its queue');
      this.#waiting.push(failed);
      this.#retry ??= setTimeout(() => {
        this.#retry = undefined;
        this.#advance();
      }, RETRY_MS).unref();
    }
    this.#unflushedBytes -= bytes;
    this.#advance();
  }
}
