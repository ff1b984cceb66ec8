import type { Inlet, Pending } from '../core/contracts.ts';
import { Fifo } from '../core/fifo.ts';
import { FlushPacer } from '../core/flush-pacer.ts';
import type { Message } from '../core/message.ts';
import { type Deferred, deferred } from '../core/waiting.ts';
import { countGarbage } from '../platform/buffer-garbage.ts';

/** A broker sends a refused message again at once, so without a pause the two would spin. */
const REFUSAL_PAUSE_MS = 1000;
/** A driver reads, joins and decodes each payload. */
const COPIES = 2;

export interface Settler<Token> {
  accept(token: Token): void;
  /** Gives the message back, to be sent again. */
  refuse(token: Token): void;
  /** Told of each message, and how much is now waiting for room in the routes. */
  arrived?(message: Message, waiting: number, waitingBytes: number): void;
}

/**
 * Hands a source's messages to the routes as their window allows, and settles each once it is delivered, in any order.
 * The source itself must bound how many are unsettled.
 */
export class Feed<Token> {
  readonly #inlet: Inlet;
  readonly #settler: Settler<Token>;
  readonly #pacer: FlushPacer;
  readonly #waiting = new Fifo<{ token: Token; message: Message }>();
  #waitingBytes = 0;
  #delivering = 0;
  #blocked = false;
  #closed = false;
  #idle: Deferred | undefined;

  constructor(inlet: Inlet, hurry: () => void, settler: Settler<Token>) {
    this.#inlet = inlet;
    this.#settler = settler;
    this.#pacer = new FlushPacer(hurry);
  }

  /** The routes have no room. */
  get blocked(): boolean {
    return this.#blocked;
  }

  push(token: Token, message: Message): void {
    countGarbage(message.payload.length * COPIES);
    if (this.#closed) return;
    this.#waiting.push({ token, message });
    this.#waitingBytes += message.payload.length;
    this.#pump();
    this.#settler.arrived?.(message, this.#waiting.length, this.#waitingBytes);
  }

  /** Takes no more, and returns what the routes never saw. */
  close(): Token[] {
    this.#closed = true;
    return this.#waiting.drain().map(({ token }) => token);
  }

  /** Done once everything that the routes have is settled. */
  idle(): Pending {
    if (this.#delivering === 0) return undefined;
    this.#idle ??= deferred();
    return this.#idle.promise;
  }

  #pump(): void {
    while (!this.#blocked) {
      const next = this.#waiting.at(0);
      if (!next) return;
      const room = this.#inlet.room();
      if (room) {
        this.#blocked = true;
        void room.then(() => {
          this.#blocked = false;
          this.#pump();
        });
      } else {
        this.#waiting.shift();
        this.#waitingBytes -= next.message.payload.length;
        this.#deliver(next.token, next.message);
      }
    }
  }

  #deliver(token: Token, message: Message): void {
    const delivery = this.#inlet.deliver(message);
    if (!delivery) {
      this.#settler.accept(token);
      return;
    }
    this.#delivering++;
    this.#pacer.arrived();
    delivery.then(
      () => this.#settle(token, 'accept'),
      () => setTimeout(() => this.#settle(token, 'refuse'), this.#closed ? 0 : REFUSAL_PAUSE_MS),
    );
  }

  #settle(token: Token, outcome: 'accept' | 'refuse'): void {
    this.#pacer.acknowledged();
    this.#settler[outcome](token);
    if (--this.#delivering > 0) return;
    this.#idle?.resolve();
    this.#idle = undefined;
  }
}
