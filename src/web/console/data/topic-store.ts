import { type Cadence, firstReport, type Habit, noteReport, silenceLimit } from '../../../core/cadence.ts';
import { type Age, LATEST_HEADER, type LatestNote, OUTDATED, type Topics } from '../../../features/console/shapes.ts';
import { member, parsePath, valueAt } from '../../../match/path.ts';
import { type Connection, connect, type State, type StreamMessage } from '../../client/index.ts';
import { GATEWAY_URL } from '../api.ts';
import { LONG_INTEGER, Opaque, readPayload, readText } from './payload.ts';

/** When a value came, and how its sensor reports. */
export interface Timing extends Habit {
  /** By this browser's clock, which need not agree with the gateway's. */
  at: number;
  /** With either of these, it may be older than that. */
  restored?: boolean | undefined;
  ageUnknown?: boolean | undefined;
}

export interface Latest extends Timing {
  value: unknown;
}

export interface Topic extends Cadence, Timing {
  readonly subject: string;
  payload: unknown;
  /** The fields of earlier messages that the latest lacks, by path. */
  earlier?: ReadonlyMap<string, Latest> | undefined;
  fromHistory?: boolean | undefined;
}

export interface TopicSource {
  stream: string;
  token?: string;
  latest(): Promise<Topics>;
}

/** Beyond this the list is read again, since the gateway has forgotten the oldest by then. */
const MAX_TOPICS = 20_000;
const LARGE_PAYLOAD = 1024;
const MAX_LARGE_BYTES = 16 * 1024 * 1024;
/** A browser that cannot keep up meets gap after gap, and must not ask for the whole list at each. */
const RELOAD_PAUSE_MS = 2000;
const CROWDED_RELOAD_PAUSE_MS = 30_000;
/** A browser allows a gateway six connections in all, so a tab that stays out of sight gives its own up. */
const HIDDEN_MS = 5000;

function payloadOf({ payload, encoding, raw }: StreamMessage): unknown {
  if (encoding) return encoding === 'base64' ? Opaque.ofBase64(payload as string) : readText(payload as string);
  const digits = typeof payload === 'number' ? /"payload":\s*([-+.\deE]+)/.exec(raw)?.[1] : undefined;
  if (digits) return readPayload(digits);
  return LONG_INTEGER.test(raw) ? member(readPayload(raw), 'payload') : payload;
}

function timingOf({ age_ms, every_ms: every, on_change, restored, age_unknown: ageUnknown }: Age): Timing {
  return { at: Date.now() - age_ms, every, onChange: on_change === true, restored, ageUnknown };
}

/** What the gateway says of a topic, beside its payload. */
function noted(note: LatestNote): Omit<Topic, 'subject' | 'payload'> {
  const timing = timingOf(note);
  const earlier = note.earlier?.map((one) => [one.field, { value: readPayload(one.text), ...timingOf(one) }] as const);
  return { ...firstReport(timing.at), ...timing, earlier: earlier && new Map(earlier) };
}

/** The latest value of each topic. Nothing here renders: pages read it on their own timers, whatever the message rate. */
export class TopicStore {
  readonly topics = new Map<string, Topic>();
  readonly source: TopicSource;
  state: State = 'connecting';
  /** Rises each time that everything is read again, when charts should read their history again too. */
  generation = 0;
  /** Rises when a topic comes or goes. */
  shape = 0;
  /** How far the gateway's clock is ahead of this browser's. */
  clockLead = 0;
  #connection: Connection | undefined;
  /** The subjects that have come live since the list was asked for, and so are newer than it. */
  #heard: Set<string> | undefined;
  /** The sizes of the large payloads that came live, oldest first. */
  readonly #large = new Map<string, number>();
  #largeBytes = 0;
  #reloads = 0;
  #reloadTimer: ReturnType<typeof setTimeout> | undefined;
  #hiddenTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(source: TopicSource) {
    this.source = source;
    this.#connect();
    this.#followVisibility();
    document.addEventListener('visibilitychange', this.#followVisibility);
  }

  isStale(timing: Timing, staleAfterMs = 0): boolean {
    if (this.state !== 'live' || ((timing.restored || timing.ageUnknown) && !staleAfterMs)) return true;
    return Date.now() - timing.at > (staleAfterMs || silenceLimit(timing));
  }

  /** A field's latest value, from whichever message last had it. */
  latest(subject: string, field: string): Latest | undefined {
    const topic = this.topics.get(subject);
    const value = topic && valueAt(topic.payload, parsePath(field) ?? []);
    return topic && value !== undefined ? { ...topic, value } : topic?.earlier?.get(field);
  }

  close(): void {
    document.removeEventListener('visibilitychange', this.#followVisibility);
    clearTimeout(this.#hiddenTimer);
    this.#connection?.close();
  }

  readonly #followVisibility = (): void => {
    clearTimeout(this.#hiddenTimer);
    if (document.hidden) this.#hiddenTimer = setTimeout(() => this.#connection?.close(), HIDDEN_MS);
    else if (this.state === 'closed') this.#connect();
  };

  #connect(): void {
    const { stream, token } = this.source;
    this.#connection = connect({ url: GATEWAY_URL, token, throttle: '250ms' });
    this.#connection.subscribe({ stream, snapshot: false }, (message) => this.#take(message));
    this.#connection.onGap(() => this.#reloadSoon());
    this.#connection.onState((state) => {
      // Values count as live only once the list has been read, since that is what gives their true ages.
      if (state === 'live') this.#reload();
      else this.state = state;
    });
  }

  #take(message: StreamMessage): void {
    const { subject } = message;
    if (message.retained && message.encoding && message.payload === '') {
      if (this.topics.delete(subject)) this.shape++;
      return;
    }
    const note = message.headers?.[LATEST_HEADER];
    // It may have hidden a newer message of the same quarter second.
    if (note === OUTDATED) {
      this.#reloadSoon();
      return;
    }
    const now = Date.now();
    let topic = this.topics.get(subject);
    if (!topic) {
      if (this.topics.size >= MAX_TOPICS) {
        this.#reloadSoon(CROWDED_RELOAD_PAUSE_MS);
        return;
      }
      topic = { subject, payload: undefined, at: now, ...firstReport(now) };
      this.topics.set(subject, topic);
      this.shape++;
    }
    noteReport(topic, now);
    const plain = { at: now, restored: false, ageUnknown: false, earlier: undefined };
    Object.assign(topic, { payload: payloadOf(message), fromHistory: false }, note ? noted(JSON.parse(note)) : plain);
    this.#heard?.add(subject);
    this.#weigh(subject, message.raw.length);
  }

  /** Of the oldest large payloads, only the size is kept. */
  #weigh(subject: string, bytes: number): void {
    this.#largeBytes -= this.#large.get(subject) ?? 0;
    this.#large.delete(subject);
    if (bytes < LARGE_PAYLOAD) return;
    this.#large.set(subject, bytes);
    this.#largeBytes += bytes;
    for (const [oldest, size] of this.#large) {
      if (this.#largeBytes <= MAX_LARGE_BYTES) return;
      const topic = this.topics.get(oldest);
      if (topic) topic.payload = new Opaque(size);
      this.#weigh(oldest, 0);
    }
  }

  #reloadSoon(pauseMs = RELOAD_PAUSE_MS): void {
    this.#reloadTimer ??= setTimeout(() => this.#reload(), pauseMs);
  }

  async #reload(): Promise<void> {
    clearTimeout(this.#reloadTimer);
    this.#reloadTimer = undefined;
    const reload = ++this.#reloads;
    const heard = new Set<string>();
    this.#heard = heard;
    const views = await this.source.latest().catch(() => undefined);
    if (reload !== this.#reloads || this.#connection?.state !== 'live') return;
    this.#heard = undefined;
    if (views) this.#replace(views, heard);
    else this.#reloadSoon();
  }

  #replace({ now, topics }: Topics, heard: ReadonlySet<string>): void {
    this.clockLead = now - Date.now();
    for (const subject of this.topics.keys()) if (!heard.has(subject)) this.topics.delete(subject);
    for (const view of topics) {
      const { subject, text, start = '', bytes, from_history: fromHistory } = view;
      const newer = this.topics.get(subject);
      const payload = text === undefined ? Opaque.ofBase64(start, bytes) : readPayload(text);
      const topic = { subject, payload, fromHistory, ...noted(view) };
      this.topics.set(subject, newer ? { ...newer, every: topic.every, onChange: topic.onChange } : topic);
    }
    this.state = 'live';
    this.generation++;
    this.shape++;
  }
}
