import { matchesTopic, topicFilterProblem } from '../../match/topic.ts';
import type { StreamMessage, Subscription } from './types.ts';

/** A listener that throws must not cost the others their connection. The error still reaches the page's console. */
export function isolated(call: () => void): void {
  try {
    call();
  } catch (error) {
    console.error(error);
  }
}

/** One subscription among those that share a connection. */
export class Panel {
  readonly stream: string;
  readonly topics: readonly string[];
  readonly wantsSnapshot: boolean;
  /** Until its first snapshot is complete: the subjects that have arrived live, and so need none. */
  awaitingSnapshot: Set<string> | undefined;
  readonly #listener: (message: StreamMessage) => void;

  constructor({ stream, topic = [], snapshot = true }: Subscription, listener: (message: StreamMessage) => void) {
    this.stream = stream;
    this.topics = [topic].flat();
    for (const filter of this.topics) {
      const problem = topicFilterProblem(filter);
      if (problem) throw new TypeError(`"${filter}" is not an MQTT topic filter: ${problem}`);
    }
    this.wantsSnapshot = snapshot;
    this.awaitingSnapshot = snapshot ? new Set() : undefined;
    this.#listener = listener;
  }

  offer(message: StreamMessage): void {
    const { stream, subject, snapshot } = message;
    if (stream !== this.stream) return;
    if (this.topics.length > 0 && !this.topics.some((filter) => matchesTopic(filter, subject))) return;
    if (!snapshot) this.awaitingSnapshot?.add(subject);
    else if (!this.wantsSnapshot || this.awaitingSnapshot?.has(subject)) return;
    isolated(() => this.#listener(message));
  }
}
