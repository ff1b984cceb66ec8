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
 * Notices a broker that silently drops publishes over its rate, as AWS IoT Core does. It answers a ping that was sent
 * after such a publish, which tells it from a slow link, and still leaves the publish unanswered.
 */
export class IgnoredWatch {
  readonly #publishes: WatchedPublishes;
  #patience = FIRST_PATIENCE_MS;
  #timer: NodeJS.Timeout | undefined;
  #probe: { publish: Written; answeredAt: number } | undefined;

  constructor(publishes: WatchedPublishes) {
    this.#publishes = publishes;
  }

  /** It stops by itself once nothing is unanswered. */
  start(connection: MqttConnection): void {
    this.#timer ??= setInterval(() => this.#look(connection), LOOK_EVERY_MS).unref();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#timer = this.#probe = undefined;
  }

  #look(connection: MqttConnection): void {
    const publish = this.#publishes.oldestUnanswered();
    const overdue = (since: number): boolean => performance.now() - since > this.#patience;
    if (!publish) {
      this.stop();
    } else if (publish === this.#probe?.publish) {
      if (!overdue(this.#probe.answeredAt)) return;
      this.stop();
      this.#patience = Math.min(this.#patience * 2, MOST_PATIENCE_MS);
      this.#publishes.ignored(publish);
    } else if (overdue(publish.writtenAt) && this.#publishes.inRush(publish) && !connection.pinging) {
      const probe = { publish, answeredAt: Number.POSITIVE_INFINITY };
      this.#probe = probe;
      connection.ping(() => {
        probe.answeredAt = performance.now();
      });
    }
  }
}
