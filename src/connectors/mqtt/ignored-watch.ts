import type { MqttConnection } from './connection.ts';

const LOOK_EVERY_MS = 250;
const FIRST_PATIENCE_MS = 750;
const MOST_PATIENCE_MS = 3000;

interface Written {
  readonly writtenAt: number;
}

export interface WatchedPublishes {
  oldestUnanswered(): Written | undefined;
  /** Whether it went out while the broker was taking many others. */
  inRush(publish: Written): boolean;
  ignored(publish: Written): void;
}

/**
 * Notices a broker that silently drops publishes over its rate, as AWS IoT Core does. It answers two pings, well apart,
 * that were sent after such a publish. A slow link or a stall at either end would hold those up too.
 */
export class IgnoredWatch {
  readonly #publishes: WatchedPublishes;
  #patience = FIRST_PATIENCE_MS;
  #timer: NodeJS.Timeout | undefined;
  #firstPong: { publish: Written; at: number } | undefined;

  constructor(publishes: WatchedPublishes) {
    this.#publishes = publishes;
  }

  /** It stops by itself once nothing is unanswered. */
  start(connection: MqttConnection): void {
    this.#timer ??= setInterval(() => this.#look(connection), LOOK_EVERY_MS).unref();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#timer = this.#firstPong = undefined;
  }

  #look(connection: MqttConnection): void {
    const publish = this.#publishes.oldestUnanswered();
    if (!publish) {
      this.stop();
      return;
    }
    const pongAt = publish === this.#firstPong?.publish ? this.#firstPong.at : undefined;
    const overdue = performance.now() - (pongAt ?? publish.writtenAt) > this.#patience;
    if (!overdue || connection.pinging || !this.#publishes.inRush(publish)) return;
    connection.ping(() => {
      if (publish !== this.#publishes.oldestUnanswered()) return;
      if (pongAt === undefined) this.#firstPong = { publish, at: performance.now() };
      else this.#confirm(publish);
    });
  }

  #confirm(publish: Written): void {
    this.stop();
    this.#patience = Math.min(this.#patience * 2, MOST_PATIENCE_MS);
    this.#publishes.ignored(publish);
  }
}
