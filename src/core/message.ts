import { randomBytes } from 'node:crypto';
import { arrivalTime } from './burst.ts';
import { steadyNow } from './clock.ts';
import { parsePayload } from './json.ts';
import { wallClockConfirmed, wallClockSteps } from './wall-clock.ts';

export type Headers = Readonly<Record<string, string>>;
export type QoS = 0 | 1 | 2;

/** Random for each run, so ids stay unique with no help from the wall clock or the disk. */
export const RUN_ID: string = randomBytes(6).toString('base64url');

export const NO_HEADERS: Headers = Object.freeze({});
const NO_ROUTES: readonly string[] = Object.freeze([]);
const UNPARSED = Symbol('unparsed');

let lastSequence = 0;

/** A letter for the number of digits makes the ids of one run sort as text in order of arrival. */
const LENGTH_LETTERS = 'abcdefghijklmnop';
const ID_PREFIXES = [...LENGTH_LETTERS].map((letter) => `${RUN_ID}-${letter}`);
const GATEWAY_ID = /^([\w-]{8})-([a-o])([1-9]\d*)$/;

const LAST_DIGITS = Array.from({ length: 100 }, (_, number) => String(number).padStart(2, '0'));
let latest = { hundreds: 0, start: '' };

/** V8 caches each number that it turns into text. One for every message grew the heap by 30 MB under load. */
export function idOf(sequence: number): string {
  const hundreds = Math.floor(sequence / 100);
  if (hundreds === 0) return `${ID_PREFIXES[sequence < 10 ? 0 : 1]}${sequence}`;
  if (hundreds !== latest.hundreds)
    latest = { hundreds, start: `${ID_PREFIXES[String(hundreds).length + 1]}${hundreds}` };
  return latest.start + LAST_DIGITS[sequence % 100];
}

/** What an id is made of, if a gateway made it. */
export function splitId(id: string): [run: string, sequence: number] | undefined {
  const [, run, letter, digits = ''] = GATEWAY_ID.exec(id) ?? [];
  return run && letter === LENGTH_LETTERS[digits.length - 1] ? [run, Number(digits)] : undefined;
}

export function joinId(run: string, sequence: number): string {
  return `${run}-${LENGTH_LETTERS[String(sequence).length - 1]}${sequence}`;
}

export interface MessageInit {
  subject: string;
  /** A small number that this subject's messages tend to share, for `SubjectMap`. It is only a hint, and 0 is none. */
  subjectSlot?: number | undefined;
  /** Never changed or reused, so a message is safe to keep. A small one may share its allocation with others. */
  payload: Buffer;
  /** The producer's own id, if it gave one. */
  id?: string | undefined;
  /** The producer's own properties. */
  headers?: Headers | undefined;
  retained?: boolean | undefined;
  /** Set only for messages that arrived over MQTT. */
  qos?: QoS | undefined;
  /** On the steady clock. */
  expiresAt?: number | undefined;
  /** When the first gateway received it, on the wall clock. Unset: now. */
  receivedAt?: number | undefined;
  /** With `receivedAt`: it was read from this boot's unconfirmed clock, so it moves with that clock's steps. */
  timeProvisional?: boolean | undefined;
  /** It had waited somewhere for an unknown time, so `receivedAt` is only the latest that it can be from. */
  ageUnknown?: boolean | undefined;
  /** Arrival order within this run; 0 for a message stored by an earlier run. */
  sequence?: number | undefined;
  /** The routes that have already forwarded this message, none of which takes it again. */
  via?: readonly string[] | undefined;
}

export class Message {
  /** Undefined if its id is `idOf(sequence)`, which most messages are never asked for. */
  readonly givenId: string | undefined;
  readonly subject: string;
  readonly subjectSlot: number;
  readonly payload: Buffer;
  readonly headers: Headers;
  readonly retained: boolean;
  readonly qos: QoS | undefined;
  readonly expiresAt: number | undefined;
  readonly timeProvisional: boolean;
  readonly ageUnknown: boolean;
  readonly sequence: number;
  readonly via: readonly string[];
  /** If it is provisional, less the steps that the clock had had by then. */
  readonly #time: number;
  #json: unknown = UNPARSED;

  constructor(init: MessageInit) {
    this.sequence = init.sequence ?? ++lastSequence;
    this.givenId = init.id;
    this.subject = init.subject;
    this.subjectSlot = init.subjectSlot ?? 0;
    this.payload = init.payload;
    this.headers = init.headers ?? NO_HEADERS;
    this.retained = init.retained ?? false;
    this.qos = init.qos;
    this.expiresAt = init.expiresAt;
    const time = init.receivedAt ?? arrivalTime();
    this.timeProvisional = init.receivedAt === undefined ? !wallClockConfirmed() : (init.timeProvisional ?? false);
    this.#time = this.timeProvisional ? time - wallClockSteps() : time;
    this.ageUnknown = init.ageUnknown ?? false;
    this.via = init.via ?? NO_ROUTES;
  }

  get id(): string {
    return this.givenId ?? idOf(this.sequence);
  }

  /** When the first gateway received it. If this box's clock was wrong then and has been set since, it is corrected. */
  get receivedAt(): number {
    return this.timeProvisional ? this.#time + wallClockSteps() : this.#time;
  }

  /** The parsed payload, or undefined if it is not JSON. Parsed at most once. */
  json(): unknown {
    if (this.#json === UNPARSED) this.#json = parsePayload(this.payload);
    return this.#json;
  }

  /** A header as rules and address templates see it. A producer cannot spoof the three `mqtt.` facts. */
  header(name: string): string | number | boolean | undefined {
    switch (name) {
      case 'mqtt.topic':
        return this.qos === undefined ? undefined : this.subject;
      case 'mqtt.qos':
        return this.qos;
      case 'mqtt.retained':
        return this.qos === undefined ? undefined : this.retained;
      default:
        return Object.hasOwn(this.headers, name) ? this.headers[name] : undefined;
    }
  }

  /** Whether it came with no id, and got one in this run. */
  get namedHere(): boolean {
    return this.givenId?.startsWith(idOf(this.sequence)) ?? true;
  }

  get expired(): boolean {
    return this.expiresAt !== undefined && this.expiresAt <= steadyNow();
  }

  /** In MQTT an empty retained message deletes its topic's value. */
  get deletes(): boolean {
    return this.retained && this.payload.length === 0;
  }

  isOlderThan(other: Pick<Message, 'sequence' | 'receivedAt'>): boolean {
    return this.sequence === other.sequence ? this.receivedAt < other.receivedAt : this.sequence < other.sequence;
  }

  with(changes: Partial<MessageInit>): Message {
    const { subject, payload, headers, retained, qos, expiresAt, receivedAt, ageUnknown, sequence, via } = this;
    const timeProvisional = this.timeProvisional && changes.receivedAt === undefined;
    return new Message({
      id: 'sequence' in changes ? this.id : this.givenId,
      subject,
      subjectSlot: (changes.subject ?? subject) === subject ? this.subjectSlot : 0,
      payload,
      headers,
      retained,
      qos,
      expiresAt,
      receivedAt,
      timeProvisional,
      ageUnknown,
      sequence,
      via,
      ...changes,
    });
  }
}
