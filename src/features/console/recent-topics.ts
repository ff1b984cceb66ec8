import { type Cadence, firstReport, type Habit, noteReport } from '../../core/cadence.ts';
import { steadyNow } from '../../core/clock.ts';
import { payloadText, stringifyJson } from '../../core/json.ts';
import { type Message, NO_HEADERS } from '../../core/message.ts';
import { SubjectMap } from '../../core/subject-map.ts';
import { wallNow } from '../../core/wall-clock.ts';
import { assemble, type Value } from '../../match/readings.ts';
import type { LastValue } from '../history-access.ts';
import { type FieldTiming, LatestFields } from './latest-fields.ts';
import { type Age, type FieldView, type LatestNote, MAX_SHOWN_BYTES, type TopicView } from './shapes.ts';

const KIB = 1024;
const MAX_TOPICS = 16_384;
/** For the subjects and their latest payloads. */
const MAX_LATEST_BYTES = 4096 * KIB;
/** The rest is left for known topics whose payloads grow. */
const NEARLY_FULL = 0.95;
const AFTER_SWEEP = 0.75;
const SWEEP_PAUSE_MS = 2000;
const MAX_KEPT_PAYLOAD = 16 * KIB;
const NO_ROOM = Buffer.alloc(0);
/** So that a reading which grows by a digit still fits. */
const SPARE_BYTES = 16;
/** A message that is older than this on arrival has waited somewhere. */
const LATE_MS = 1000;
/** The payload bytes that are read for their fields each second, on topics that no tile shows. Each counts for more. */
const READ_BUDGET = { bytes: 512 * KIB, perMessage: 256 };
/** In a flood, a topic's time and cadence are noted only this often. */
const TICK_MS = 50;
/** Of all topics together. */
const MAX_EARLIER_FIELDS = 20_000;
/** How many messages may wait to be recorded. */
const MAX_WAITING = 64;
const ON_CHANGE: Habit = { every: 0, onChange: true };

/** When a message came, on the steady clock, and how long it had waited elsewhere by then. */
interface Arrival {
  readonly now: number;
  readonly age: number;
}

interface Entry extends Cadence, FieldTiming {
  /** Starts with the latest payload, and is written over, so that a message leaves no garbage. */
  room: Buffer;
  bytes: number;
  /** Absent until a second message comes, and after one that was not read. */
  fields: LatestFields | undefined;
  /** A screen that saw only the latest message would take it for more, or less, than it is. */
  needsNote: boolean;
  fromHistory: true | undefined;
  /** The tick in which its latest message came, if that was a prompt one amid a flood. */
  floodedIn: number;
}

const payloadOf = ({ room, bytes }: Entry): Buffer => (bytes <= MAX_KEPT_PAYLOAD ? room.subarray(0, bytes) : NO_ROOM);
/** A message may wait for long, so it must keep little memory alive. A payload may be part of a larger allocation. */
const mayWait = ({ payload, headers }: Message): boolean =>
  payload.length <= KIB && payload.buffer.byteLength <= 64 * KIB && headers === NO_HEADERS;
const earlierCount = ({ fields }: Entry): number => fields?.earlier?.size ?? 0;
const valueText = (value: Value): string => (Number.isNaN(value) ? 'nan' : stringifyJson(value));

function ageOf({ at, restored, ageUnknown }: FieldTiming, { every, onChange }: Habit): Age {
  const [age_ms, every_ms] = [Math.round(steadyNow() - at), Math.round(every)];
  return { age_ms, every_ms, on_change: onChange || undefined, restored, age_unknown: ageUnknown };
}

function earlierViews(entry: Entry): FieldView[] | undefined {
  if (earlierCount(entry) === 0) return undefined;
  return [...(entry.fields?.earlier ?? [])].map(([field, earlier]) => {
    const isState = typeof earlier.value === 'string' || typeof earlier.value === 'boolean';
    return { field, text: valueText(earlier.value), ...ageOf(earlier, earlier.habit ?? (isState ? ON_CHANGE : entry)) };
  });
}

/** The latest payload of each topic, and the latest value of each field, in memory. It runs for every message. */
export class RecentTopics {
  readonly #entries = new SubjectMap<Entry>();
  #pinned: ReadonlySet<string> = new Set();
  #bytes = 0;
  #earlierFields = 0;
  #lastReceivedAt = 0;
  #clock: Arrival = { now: 0, age: 0 };
  #waiting: { message: Message; arrival: Arrival }[] | undefined;
  #soon: NodeJS.Immediate | undefined;
  #budget = { left: 0, until: Number.NEGATIVE_INFINITY };
  #tick = { count: 1, until: Number.NEGATIVE_INFINITY };
  #sweptAt = Number.NEGATIVE_INFINITY;

  /** These subjects always have their fields read, and are the last to be forgotten. */
  pin(subjects: ReadonlySet<string>): void {
    this.#catchUp();
    this.#pinned = subjects;
  }

  /** Takes a retained message from before this run, unless its topic has been heard from since. */
  restore({ subject, payload }: Message, at: number): void {
    this.#catchUp();
    const entry = this.#entries.has(subject) ? undefined : this.#admit(subject, at);
    if (entry) this.#keep(entry, payload, { at, restored: true });
  }

  /** Takes what history last had of a topic. `clockIsBehind` if the box may not know how long it was off. */
  recall(subject: string, values: readonly LastValue[], clockIsBehind: boolean): void {
    this.#catchUp();
    const lead = steadyNow() - wallNow();
    const timingOf = ({ time, ageUnknown }: LastValue): FieldTiming => ({
      at: Math.min(steadyNow(), time + lead),
      restored: clockIsBehind || undefined,
      ageUnknown: ageUnknown || undefined,
    });
    const newest = values.reduce((one, other) => (other.time > one.time ? other : one));
    const timing = timingOf(newest);
    const known = this.#entries.get(subject);
    const entry = known ?? this.#admit(subject, timing.at);
    if (!entry) return;
    const last = values.filter(({ time }) => time === newest.time);
    if (!known || (known.restored && known.at < timing.at - LATE_MS)) {
      const whole = assemble(last.map(({ field, value }) => [field, value]));
      this.#keep(entry, Buffer.from(typeof whole === 'string' ? whole : stringifyJson(whole)), timing);
      entry.fromHistory = true;
    } else if (known.restored && known.at < timing.at + LATE_MS) {
      Object.assign(entry, timing);
    }
    if (entry.every === 0) {
      entry.onChange ||= last.some(({ onChange }) => onChange);
      entry.every = entry.onChange ? 0 : Math.min(...last.map(({ every }) => every));
    }
    if (!this.#hasRoomForFields(subject) || (values.length === last.length && entry.fromHistory)) return;
    this.#earlierFields -= earlierCount(entry);
    entry.fields ??= new LatestFields(payloadOf(entry));
    for (const one of values) entry.fields.recall(one.field, { value: one.value, habit: { ...one }, ...timingOf(one) });
    this.#earlierFields += earlierCount(entry);
  }

  /** False if the topic has a later message, as when an outbox drains. */
  record(message: Message, arrival = this.#clockAt(message)): boolean {
    this.#catchUp();
    return this.#enter(message, arrival);
  }

  /** As `record`, but with others in a row, before any question is answered. Alone it would find the caches cold. */
  recordLater(message: Message, arrival = this.#clockAt(message)): void {
    this.#waiting ??= [];
    const count = this.#waiting.push({ message, arrival });
    if (count === MAX_WAITING || !mayWait(message)) this.#catchUp();
    // At a usual pace they are recorded between two messages, and so delay none.
    else if (count === MAX_WAITING / 2) this.#soon ??= setImmediate(() => this.#catchUpBetween());
  }

  /** What a screen needs to know beside the topic's latest message, if anything. */
  note(subject: string): LatestNote | undefined {
    this.#catchUp();
    const entry = this.#entries.get(subject);
    if (!entry || !(entry.needsNote || earlierCount(entry) > 0)) return undefined;
    return { ...ageOf(entry, entry), earlier: earlierViews(entry) };
  }

  /** Those of the subjects that are known, each as it is when its turn comes. */
  *views(subjects?: Iterable<string>): Generator<TopicView> {
    this.#catchUp();
    for (const subject of subjects ?? [...this.#entries.keys()]) {
      this.#catchUp();
      const entry = this.#entries.get(subject);
      if (!entry) continue;
      const { bytes, fromHistory: from_history } = entry;
      const payload = payloadOf(entry);
      const text = bytes <= MAX_KEPT_PAYLOAD ? payloadText(payload) : undefined;
      const start = text === undefined ? payload.toString('base64', 0, MAX_SHOWN_BYTES) || undefined : undefined;
      yield { subject, ...ageOf(entry, entry), text, start, bytes, from_history, earlier: earlierViews(entry) };
    }
  }

  #catchUpBetween(): void {
    this.#soon = undefined;
    this.#catchUp();
  }

  #catchUp(): void {
    const waiting = this.#waiting;
    this.#waiting = undefined;
    if (waiting) for (const { message, arrival } of waiting) this.#enter(message, arrival);
  }

  #enter(message: Message, { now, age }: Arrival): boolean {
    const { subject, payload, ageUnknown } = message;
    if (message.deletes) {
      this.#forget(subject);
      return true;
    }
    const known = this.#entries.find(subject, message.subjectSlot);
    if (now >= this.#tick.until) this.#tick = { count: this.#tick.count + 1, until: now + TICK_MS };
    const isPrompt = age === 0 && !ageUnknown;
    if (isPrompt && known?.floodedIn === this.#tick.count) {
      this.#keep(known, payload);
      return true;
    }
    const at = now - age;
    const entry = known ?? this.#admit(subject, now);
    if (!entry) return true;
    entry.floodedIn = 0;
    if (known && age > 0 && at < known.at && !known.restored && !known.ageUnknown) return false;
    // An outside broker sends what it retains again at each connection, and that makes it no younger.
    if (known && ageUnknown && payload.equals(payloadOf(known))) {
      known.needsNote = true;
      return true;
    }
    const switched = known !== undefined && this.#readFields(message, known, now);
    if (known && !ageUnknown) noteReport(entry, at, switched);
    else entry.burstAt = at;
    entry.needsNote = age > 0 || ageUnknown || switched || entry.onChange;
    entry.at = at;
    entry.restored = entry.fromHistory = undefined;
    entry.ageUnknown = ageUnknown || undefined;
    if (isPrompt && this.#budget.left < 0 && !entry.fields && !this.#pinned.has(subject))
      entry.floodedIn = this.#tick.count;
    this.#keep(entry, payload);
    return true;
  }

  /** Reads the clocks once for all the messages of one millisecond. */
  #clockAt({ receivedAt }: Message): Arrival {
    if (receivedAt !== this.#lastReceivedAt) {
      this.#lastReceivedAt = receivedAt;
      const age = Date.now() - receivedAt;
      this.#clock = { now: steadyNow(), age: age > LATE_MS ? age : 0 };
    }
    return this.#clock;
  }

  #hasRoomForFields(subject: string): boolean {
    return this.#earlierFields < MAX_EARLIER_FIELDS || this.#pinned.has(subject);
  }

  /** A flood is not read. Its topics then forget their earlier fields, which an unread message may have changed. */
  #readFields({ subject, payload }: Message, entry: Entry, now: number): boolean {
    if (now >= this.#budget.until) this.#budget = { left: READ_BUDGET.bytes, until: now + 1000 };
    this.#budget.left -= payload.length + READ_BUDGET.perMessage;
    const isAffordable = this.#budget.left > 0 ? this.#hasRoomForFields(subject) : this.#pinned.has(subject);
    this.#earlierFields -= earlierCount(entry);
    if (!isAffordable || payload.length > MAX_KEPT_PAYLOAD) {
      entry.fields = undefined;
      return false;
    }
    entry.fields ??= new LatestFields(payloadOf(entry));
    const switched = entry.fields.take(payload, entry);
    this.#earlierFields += earlierCount(entry);
    return switched;
  }

  #keep(entry: Entry, payload: Buffer, timing?: FieldTiming): void {
    if (timing) Object.assign(entry, timing, { burstAt: timing.at });
    entry.bytes = payload.length;
    if (payload.length > MAX_KEPT_PAYLOAD) return;
    if (payload.length > entry.room.length) {
      // Not from the shared pool, where one small survivor would hold a whole slab.
      const room = Buffer.allocUnsafeSlow(payload.length + SPARE_BYTES);
      this.#bytes += room.length - entry.room.length;
      entry.room = room;
      if (this.#bytes > MAX_LATEST_BYTES) this.#makeRoom(entry.at);
    }
    entry.room.set(payload);
  }

  /** Amid more topics than fit, most new ones are passed over: replacing one for each message would slow them all. */
  #admit(subject: string, now: number): Entry | undefined {
    if (this.#entries.size >= MAX_TOPICS || this.#bytes > MAX_LATEST_BYTES * NEARLY_FULL) {
      if (now - this.#sweptAt < SWEEP_PAUSE_MS && !this.#pinned.has(subject)) return undefined;
      this.#makeRoom(now);
    }
    const { every, onChange, burstAt, surprise } = firstReport(now);
    const entry: Entry = {
      room: NO_ROOM,
      bytes: 0,
      at: now,
      every,
      onChange,
      burstAt,
      surprise,
      fields: undefined,
      needsNote: false,
      restored: undefined,
      ageUnknown: undefined,
      fromHistory: undefined,
      floodedIn: 0,
    };
    this.#entries.set(subject, entry);
    this.#bytes += subject.length;
    return entry;
  }

  #forget(subject: string): void {
    const entry = this.#entries.get(subject);
    if (!entry) return;
    this.#bytes -= subject.length + entry.room.length;
    this.#earlierFields -= earlierCount(entry);
    this.#entries.delete(subject);
  }

  /** Forgets the longest silent, and a good many at once, so that a flood of new topics seldom pays for the sort. */
  #makeRoom(now: number): void {
    this.#sweptAt = now;
    const oldestFirst = [...this.#entries].sort((a, b) => a[1].at - b[1].at).map(([subject]) => subject);
    for (const subject of [...oldestFirst.filter((one) => !this.#pinned.has(one)), ...this.#pinned]) {
      if (this.#bytes <= MAX_LATEST_BYTES * AFTER_SWEEP && this.#entries.size <= MAX_TOPICS * AFTER_SWEEP) break;
      this.#forget(subject);
    }
  }
}
