import type { Inlet, Pending } from '../core/contracts.ts';
import { FlushPacer } from '../core/flush-pacer.ts';
import type { Message } from '../core/message.ts';
import { type Deferred, deferred } from '../core/waiting.ts';
import { countGarbage } from '../platform/buffer-garbage.ts';
import { sampleOf, type Unroutable } from './oversized.ts';
import { WindowPump } from './window-pump.ts';

/** A broker sends a refused message again at once, so without a pause the two would spin. */
const REFUSAL_PAUSE_MS = 1000;
/** A driver reads, joins and decodes each payload. */
const COPIES = 2;

export interface Settler<Token> {
  accept(token: Token): void;
  /** Gives the message back, to be sent again. */
  refuse(token: Token): void;
  /** In place of `accept`, for a message that was too large to keep whole. The broker may have its own place for it. */
  discard?(token: Token): void;
  /** Told of each message, and how much is now waiting for room in the routes. */
  arrived?(message: Message, waiting: number, waitingBytes: number): void;
}

interface Unsettled<Token> {
  readonly token: Token;
  readonly message: Message;
  readonly bytes: number;
  readonly refusal?: Unroutable;
}

/**
 * Hands a source's messages to the routes as their window allows, and settles each once it is delivered, in any order.
 * The source itself must bound how many are unsettled.
 */
export class Feed<Token> {
  readonly #settler: Settler<Token>;
  readonly #pacer: FlushPacer;
  readonly #pump = new WindowPump<Unsettled<Token>>((inlet, delivery) => this.#deliver(inlet, delivery));
  #delivering = 0;
  #closed = false;
  #idle: Deferred | undefined;

  constructor(inlet: Inlet, settler: Settler<Token>) {
    this.#pump.inlet = inlet;
    this.#settler = settler;
    this.#pacer = new FlushPacer(() => inlet.hurry());
  }

  /** The routes have no room. */
  get blocked(): boolean {
    return this.#pump.length > 0;
  }

  push(token: Token, message: Message): void {
    this.#take({ token, message, bytes: message.payload.length });
  }

  /** For a message over `max_payload_bytes`. */
  pushOversized(token: Token, message: Message, limit: number): void {
    const sample = sampleOf(message, `the message is too large: max_payload_bytes is ${limit}`);
    this.#take({ token, ...sample, bytes: sample.message.payload.length });
  }

  /** Takes no more, and returns what the routes never saw. */
  close(): Token[] {
    this.#closed = true;
    const unseen: Token[] = [];
    this.#pump.keepOnly(({ token }) => {
      unseen.push(token);
      return false;
    });
    return unseen;
  }

  /** Done once everything that the routes have is settled. */
  idle(): Pending {
    if (this.#delivering === 0) return undefined;
    this.#idle ??= deferred();
    return this.#idle.promise;
  }

  #take(delivery: Unsettled<Token>): void {
    countGarbage(delivery.bytes * COPIES);
    if (this.#closed) return;
    if (!this.#pump.offer(delivery)) this.#pump.hold(delivery);
    this.#settler.arrived?.(delivery.message, this.#pump.length, this.#pump.bytes);
  }

  #deliver(inlet: Inlet, { token, message, refusal }: Unsettled<Token>): void {
    const pending = refusal ? inlet.reject(message, refusal.code, refusal.reason) : inlet.deliver(message);
    const outcome = refusal && this.#settler.discard ? 'discard' : 'accept';
    if (!pending) {
      this.#settler[outcome]?.(token);
      return;
    }
    this.#delivering++;
    this.#pacer.arrived();
    pending.then(
      () => this.#settle(token, outcome),
      () => setTimeout(() => this.#settle(token, 'refuse'), this.#closed ? 0 : REFUSAL_PAUSE_MS),
    );
  }

  #settle(token: Token, outcome: 'accept' | 'refuse' | 'discard'): void {
    this.#pacer.acknowledged();
    this.#settler[outcome]?.(token);
    if (--this.#delivering > 0) return;
    this.#idle?.resolve();
    this.#idle = undefined;
  }
}
