import type { Message } from '../../core/message.ts';
import { ignore } from '../../core/waiting.ts';
import { decodeMessage, encodeMessage } from '../../store/message-codec.ts';
import type { Store, Table } from '../../store/store.ts';
import { changeIn, digestOf } from './messages.ts';

/** Changes with one cause come within this of each other. */
const GATHER_MS = 40;
/** This many changes at once, or in a row, are still told one by one. */
const MOST_AT_ONCE = 3;
const MOST_IN_A_ROW = 6;
/** After that, the pause before each further message. */
const PAUSES_MS = [2000, 10_000, 30_000, 60_000];
const CALM_AFTER_MS = 120_000;
const MAX_HELD = 20_000;

export interface Recipients {
  routeId: string;
  bindingIds: string[];
}

interface Held {
  key: string;
  message: Message;
}

interface Rush {
  held: Held[];
  told: number;
  pauses: number;
  lastAt: number;
  timer: NodeJS.Timeout | undefined;
}

export interface DigestContext {
  readonly store: Pick<Store, 'table'>;
  /** Undefined if the alert is gone, or no longer has a destination that takes digests. */
  audienceOf(alert: string): Recipients | undefined;
  send(audience: Recipients, message: Message): void;
}

/** Spares people a flood: what would reach one destination in a rush is held, on disk, and sent as one message. */
export class Digests {
  readonly #context: DigestContext;
  readonly #table: Table<Held>;
  readonly #rushes = new Map<string, Rush>();
  #unassigned: Held[];
  #next: number;

  constructor(context: DigestContext) {
    this.#context = context;
    this.#table = context.store.table<Held>('alerts-untold', {
      encode: ({ key, message }) => encodeMessage(message, key),
      decode(record) {
        const { message, note: key } = decodeMessage<string>(Buffer.from(record));
        return { key, message };
      },
    });
    this.#unassigned = [...this.#table.values()];
    this.#next = Number(this.#unassigned.at(-1)?.key ?? 0) + 1;
  }

  add(message: Message): void {
    const held = { key: String(this.#next++).padStart(15, '0'), message };
    this.#table.put(held.key, held).catch(ignore);
    this.#hold(held);
  }

  /** Call it after each reload: what is held follows its alert's new destinations. */
  resume(): void {
    this.pause();
    for (const held of this.#unassigned.splice(0)) this.#hold(held);
  }

  /** What is held stays on disk. */
  pause(): void {
    for (const rush of this.#rushes.values()) {
      clearTimeout(rush.timer);
      rush.timer = undefined;
      this.#unassigned = this.#unassigned.concat(rush.held.splice(0));
    }
    this.#unassigned.sort((a, b) => Number(a.key) - Number(b.key));
  }

  #hold(held: Held): void {
    const audience = this.#context.audienceOf(changeIn(held.message).alert);
    if (!audience) {
      this.#table.remove(held.key).catch(ignore);
      return;
    }
    const name = JSON.stringify(audience);
    const rush = this.#rushes.get(name) ?? { held: [], told: 0, pauses: 0, lastAt: 0, timer: undefined };
    const quietFor = performance.now() - rush.lastAt;
    this.#rushes.set(name, rush);
    if (quietFor > CALM_AFTER_MS) rush.told = rush.pauses = 0;
    const pause = rush.pauses > 0 ? (PAUSES_MS[Math.min(rush.pauses, PAUSES_MS.length) - 1] as number) : 0;
    rush.timer ??= setTimeout(() => this.#release(rush, audience), Math.max(GATHER_MS, pause - quietFor)).unref();
    if (rush.held.push(held) >= MAX_HELD) this.#release(rush, audience);
  }

  /** The rows go in the same commit that puts the message into the outbox. */
  #release(rush: Rush, audience: Recipients): void {
    const held = rush.held.splice(0);
    const messages = held.map(({ message }) => message) as [Message, ...Message[]];
    clearTimeout(rush.timer);
    rush.timer = undefined;
    rush.lastAt = performance.now();
    rush.told += held.length;
    const few = held.length <= MOST_AT_ONCE && rush.told <= MOST_IN_A_ROW;
    if (!few || rush.told === MOST_IN_A_ROW) rush.pauses++;
    for (const { key } of held) this.#table.remove(key).catch(ignore);
    for (const message of few || held.length === 1 ? messages : [digestOf(messages)])
      this.#context.send(audience, message);
  }
}
