import type { Pending } from '../../core/contracts.ts';
import { OutageError, RejectedError } from '../../core/errors.ts';
import { Fifo } from '../../core/fifo.ts';
import type { Message } from '../../core/message.ts';
import type { Attempt } from '../redialer.ts';
import type { SendingSide } from '../remote-sender.ts';
import { Unconfirmed } from '../unconfirmed.ts';
import { toFrame } from './frames.ts';
import { UpgradeRefusal } from './refusal.ts';
import { type PulsarServer, PulsarSocket } from './socket.ts';
import type { PulsarSenderOptions } from './spec.ts';
import { type PulsarTopic, parseTopic, TOPIC_HINT } from './topic.ts';

/** Past this many, the producer that has been idle longest is closed. */
const KEPT_PRODUCERS = 64;
/** Hundreds that opened at once over a slow link would all time out. Each that is answered allows one more. */
const FIRST_STARTS = 4;
const FRAME_TOO_LARGE = 1009;

/** The broker's codes for a frame that it cannot read, and its words for a message that is too large. */
const MESSAGE_FAULT = /^send-error:[37] |InvalidMessageException/;

interface Answer {
  result: string;
  errorMsg?: string;
  context: string;
}

interface Producer {
  readonly topic: PulsarTopic;
  /** Undefined while it waits for its turn to start. */
  socket?: PulsarSocket;
  /** The size of each unanswered frame, by its context. */
  readonly sizes: Map<string, number>;
  /** Frames that wait for the socket to open. */
  early: string[] | undefined;
}

function failure({ result, errorMsg }: Answer): Error | undefined {
  if (result === 'ok') return undefined;
  const reason = `${result} ${errorMsg}`;
  return MESSAGE_FAULT.test(reason) ? new RejectedError('INVALID_PAYLOAD', reason) : new OutageError(reason);
}

/** A producer for each topic in use, opened by the first message for it. */
export class Producers implements SendingSide {
  readonly window = 1000;
  readonly #server: PulsarServer;
  readonly #maxFrameBytes: number;
  readonly #attempt: Attempt;
  readonly #unconfirmed: Unconfirmed<string>;
  /** By topic name, the least recently used first. */
  readonly #producers = new Map<string, Producer>();
  readonly #unstarted = new Fifo<Producer>();
  /** Those that have a socket and no answer yet. */
  readonly #starting = new Set<Producer>();
  #mayStart = FIRST_STARTS;
  #count = 0;

  constructor(server: PulsarServer, options: PulsarSenderOptions, attempt: Attempt) {
    this.#server = server;
    this.#maxFrameBytes = options.max_frame_size;
    this.#attempt = attempt;
    this.#unconfirmed = new Unconfirmed(attempt, options.timeout);
    attempt.onEnd(() => Promise.all([...this.#producers.values()].map(({ socket }) => socket?.close())));
  }

  send(message: Message, address: string): Promise<void> {
    const topic = parseTopic(address);
    if (!topic) throw new RejectedError('INVALID_TOPIC', `${JSON.stringify(address.slice(0, 200))}: ${TOPIC_HINT}`);
    const context = String(this.#count++);
    const frame = toFrame(message, topic, context);
    const bytes = Buffer.byteLength(frame);
    if (bytes > this.#maxFrameBytes) {
      const reason = `in base64 the message makes a frame of ${bytes} bytes, and max_frame_size is ${this.#maxFrameBytes}`;
      throw new RejectedError('PAYLOAD_TOO_LARGE', reason);
    }
    const producer = this.#producers.get(topic.name) ?? this.#add(topic);
    this.#producers.delete(topic.name);
    this.#producers.set(topic.name, producer);
    producer.sizes.set(context, bytes);
    if (producer.early) producer.early.push(frame);
    else producer.socket?.send(frame);
    return this.#unconfirmed.add(context);
  }

  drained(): Pending {
    return this.#unconfirmed.drained();
  }

  #add(topic: PulsarTopic): Producer {
    this.#closeIdle();
    const producer: Producer = { topic, sizes: new Map(), early: [] };
    this.#unstarted.push(producer);
    this.#startMore();
    return producer;
  }

  #startMore(): void {
    while (this.#unstarted.length > 0 && this.#starting.size < this.#mayStart)
      this.#start(this.#unstarted.shift() as Producer);
  }

  #answered(producer: Producer): void {
    if (!this.#starting.delete(producer)) return;
    this.#mayStart++;
    this.#startMore();
  }

  #start(producer: Producer): void {
    const socket = new PulsarSocket(this.#server, `/ws/v2/producer/${producer.topic.path}`, {
      frame: (frame) => {
        const answer = frame as Answer;
        producer.sizes.delete(answer.context);
        this.#unconfirmed.settle(answer.context, failure(answer));
        this.#answered(producer);
      },
      lost: (error, code) => this.#lost(producer, error, code),
    });
    producer.socket = socket;
    this.#starting.add(producer);
    void socket.opened.then(() => {
      for (const frame of producer.early ?? []) socket.send(frame);
      producer.early = undefined;
    });
  }

  #closeIdle(): void {
    for (const [name, { socket, sizes }] of this.#producers) {
      if (this.#producers.size < KEPT_PRODUCERS) return;
      if (sizes.size > 0) continue;
      this.#producers.delete(name);
      void socket?.close();
    }
  }

  #lost(producer: Producer, error: Error, code: number | undefined): void {
    const { topic, sizes } = producer;
    this.#producers.delete(topic.name);
    const reason = `${topic.name}: ${error.message}`;
    if (error instanceof UpgradeRefusal && error.concernsTopic) {
      // As an outage, one bad topic would hold up the messages for every other.
      for (const context of sizes.keys()) this.#unconfirmed.settle(context, new Error(reason));
      this.#answered(producer);
      return;
    }
    if (code === FRAME_TOO_LARGE && sizes.size > 0) {
      const [largest] = [...sizes].reduce((most, next) => (next[1] > most[1] ? next : most));
      const advice = `${reason}; set max_frame_size to the broker's webSocketMaxTextFrameSize`;
      this.#unconfirmed.settle(largest, new RejectedError('PAYLOAD_TOO_LARGE', advice));
    }
    this.#attempt.fail(reason);
  }
}
