import { type Cadence, noteReport, silenceLimit } from '../../../core/cadence.ts';
import type { Samples, TopicView } from '../../../features/console/shapes.ts';
import { member } from '../../../match/path.ts';
import { type Connection, connect, type State, type StreamMessage } from '../../client/index.ts';
import { GATEWAY_URL } from '../api.ts';
import { LONG_INTEGER, Opaque, readPayload } from './payload.ts';

export interface Topic extends Cadence {
  readonly subject: string;
  payload: unknown;
  /** By this browser's clock, which need not agree with the gateway's. */
  at: number;
  restored?: boolean | undefined;
}

export interface TopicSource {
  stream: string;
  token?: string;
  latest(): Promise<TopicView[]>;
  history(subject: string): Promise<Samples>;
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
  if (encoding === 'base64') return new Opaque(atob(payload as string).length);
  return !encoding && LONG_INTEGER.test(raw) ? member(readPayload(raw), 'payload') : payload;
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
  #connection: Connection | undefined;
  readonly #watchers = new Map<string, Set<(topic: Topic, afterSilence: boolean) => void>>();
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

  isStale({ at, every, restored }: Pick<Topic, 'at' | 'every' | 'restored'>, staleAfterMs = 0): boolean {
    if (this.state !== 'live' || (restored && !staleAfterMs)) return true;
    return Date.now() - at > (staleAfterMs || silenceLimit({ every, onChange: false }));
  }

  watch(subject: string, watcher: (topic: Topic, afterSilence: boolean) => void): () => void {
    const watchers = this.#watchers.get(subject) ?? new Set();
    this.#watchers.set(subject, watchers.add(watcher));
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.#watchers.delete(subject);
    };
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
    const now = Date.now();
    let topic = this.topics.get(subject);
    if (!topic) {
      if (this.topics.size >= MAX_TOPICS) {
        this.#reloadSoon(CROWDED_RELOAD_PAUSE_MS);
        return;
      }
      topic = { subject, payload: undefined, at: now, burstAt: now, every: 0, onChange: false, surprise: 0 };
      this.topics.set(subject, topic);
      this.shape++;
    }
    const afterSilence = now - topic.at > silenceLimit(topic);
    noteReport(topic, now);
    topic.payload = payloadOf(message);
    topic.at = now;
    topic.restored = false;
    for (const watcher of this.#watchers.get(subject) ?? []) watcher(topic, afterSilence);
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
    const askedAt = Date.now();
    const views = await this.source.latest().catch(() => undefined);
    if (reload !== this.#reloads || this.#connection?.state !== 'live') return;
    if (views) this.#replace(views, askedAt);
    else this.#reloadSoon();
  }

  #replace(views: TopicView[], askedAt: number): void {
    for (const { subject, at } of this.topics.values()) if (at <= askedAt) this.topics.delete(subject);
    for (const { subject, age_ms, every_ms: every, text, bytes, restored } of views) {
      const newer = this.topics.get(subject);
      const at = Date.now() - age_ms;
      const payload = text === undefined ? new Opaque(bytes) : readPayload(text);
      this.topics.set(
        subject,
        newer
          ? { ...newer, every }
          : { subject, payload, at, burstAt: at, every, onChange: false, surprise: 0, restored },
      );
    }
    this.state = 'live';
    this.generation++;
    this.shape++;
  }
}
