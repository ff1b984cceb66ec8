import type { ServerEvent } from '../../core/server-events.ts';
import { RequestRefused, readEvents } from './events.ts';
import { isolated, Panel } from './panel.ts';
import { MessagePoster } from './publish.ts';
import type {
  Connection,
  ConnectOptions,
  Gap,
  PublishOptions,
  State,
  StreamMessage,
  Subscription,
  Unsubscribe,
} from './types.ts';

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 10_000;
/** With more filters than this, the gateway sends every subject and the panels pick their own. */
const MAX_TOPIC_PARAMETERS = 32;

function messageOf({ event, data = '' }: ServerEvent): StreamMessage {
  return Object.assign(JSON.parse(data), { snapshot: event === 'snapshot', raw: data });
}

function listen<Listener>(listeners: Set<Listener>, listener: Listener): Unsubscribe {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export class SharedConnection implements Connection {
  state: State = 'connecting';
  readonly #options: ConnectOptions;
  readonly #poster: MessagePoster;
  readonly #panels = new Set<Panel>();
  readonly #stateListeners = new Set<(state: State, cause?: string) => void>();
  readonly #gapListeners = new Set<(gap: Gap) => void>();
  #cause: string | undefined;
  #lastId: string | undefined;
  #main: AbortController | undefined;
  #side: AbortController | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #failures = 0;

  constructor(options: ConnectOptions) {
    this.#options = options;
    this.#poster = new MessagePoster(options);
  }

  subscribe<Payload>(what: string | Subscription, listener: (message: StreamMessage<Payload>) => void): Unsubscribe {
    const subscription = typeof what === 'string' ? { stream: what } : what;
    const panel = new Panel(subscription, listener as (message: StreamMessage) => void);
    this.#panels.add(panel);
    this.#reopenAfter(0);
    return () => {
      if (!this.#panels.delete(panel)) return;
      if (this.#panels.size === 0) this.#lastId = undefined;
      this.#reopenAfter(0);
    };
  }

  async publish(path: string, payload: unknown, options: PublishOptions = {}): Promise<void> {
    if (this.state === 'closed') throw new Error('the connection is closed');
    await this.#poster.post(path, payload, options);
  }

  onState(listener: (state: State, cause?: string) => void): Unsubscribe {
    listener(this.state, this.#cause);
    return listen(this.#stateListeners, listener);
  }

  onGap(listener: (gap: Gap) => void): Unsubscribe {
    return listen(this.#gapListeners, listener);
  }

  close(): void {
    this.#setState('closed');
    this.#reopenAfter(0);
  }

  #setState(state: State, cause?: string): void {
    if (this.state === 'closed' || (state === this.state && cause === this.#cause)) return;
    [this.state, this.#cause] = [state, cause];
    for (const listener of this.#stateListeners) isolated(() => listener(state, cause));
  }

  /** Even a delay of 0 lets the panels that a page adds together share one request. */
  #reopenAfter(delay: number): void {
    this.#main?.abort();
    this.#side?.abort();
    this.#main = this.#side = undefined;
    clearTimeout(this.#timer);
    if (this.state !== 'closed' && this.#panels.size > 0) this.#timer = setTimeout(() => this.#open(), delay);
  }

  #urlFor(panels: readonly Panel[], lastId?: string): string {
    const { url = '', token = [], q, throttle } = this.#options;
    const query = new URLSearchParams({ ready: '1' });
    for (const stream of new Set(panels.map((panel) => panel.stream))) query.append('stream', stream);
    const topics = new Set(panels.flatMap((panel) => panel.topics));
    if (topics.size <= MAX_TOPIC_PARAMETERS && panels.every((panel) => panel.topics.length > 0)) {
      for (const topic of topics) query.append('topic', topic);
    }
    for (const key of [token].flat()) query.append('token', key);
    if (panels.some((panel) => panel.wantsSnapshot)) query.set('snapshot', '1');
    if (q !== undefined) query.set('q', JSON.stringify(q));
    if (throttle) query.set('throttle', throttle);
    if (lastId) query.set('last_event_id', lastId);
    return `${url.replace(/\/$/, '')}/events?${query}`;
  }

  #open(): void {
    const panels = [...this.#panels];
    const fresh = this.#lastId === undefined;
    const main = new AbortController();
    this.#main = main;
    let wait = 0;
    const take = (event: ServerEvent): void => {
      if (event.id) this.#lastId = event.id;
      if (event.event === 'message' || event.event === 'snapshot') {
        const message = messageOf(event);
        for (const panel of panels) if (this.#panels.has(panel)) panel.offer(message);
      } else if (event.event === 'heartbeat') {
        if (fresh) for (const panel of panels) panel.awaitingSnapshot = undefined;
        this.#fetchLateSnapshots();
        this.#failures = 0;
        this.#setState('live');
      } else if (event.event === 'gap') {
        for (const panel of panels) panel.awaitingSnapshot?.clear();
        const gap: Gap = JSON.parse(event.data ?? '');
        for (const listener of this.#gapListeners) isolated(() => listener(gap));
      } else if (event.event === 'busy') {
        const busy: { reason: string; retry_ms: number } = JSON.parse(event.data ?? '');
        wait = busy.retry_ms;
        throw new Error(busy.reason);
      }
    };
    const failed = (error: Error): void => {
      if (this.#main !== main) return;
      const backoff = Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS);
      // Spread out, so that a building's screens do not all return in the same instant.
      this.#reopenAfter(wait || backoff * (0.5 + Math.random() / 2));
      this.#setState(error instanceof RequestRefused ? 'refused' : 'stale', error.message);
    };
    readEvents(this.#urlFor(panels, this.#lastId), main, take).then(
      () => failed(new Error('the gateway closed the connection')),
      failed,
    );
  }

  /**
   * A resumed connection brings no snapshot, and starting afresh would cost the older panels some messages. So panels
   * that joined later get theirs from a brief second request. If that fails, the next heartbeat tries again.
   */
  #fetchLateSnapshots(): void {
    const late = [...this.#panels].filter((panel) => panel.awaitingSnapshot);
    if (late.length === 0 || (this.#side && !this.#side.signal.aborted)) return;
    const side = new AbortController();
    this.#side = side;
    readEvents(this.#urlFor(late), side, (event) => {
      if (event.event === 'snapshot') {
        const message = messageOf(event);
        for (const panel of late) if (this.#panels.has(panel)) panel.offer(message);
      } else if (event.event === 'heartbeat') {
        for (const panel of late) panel.awaitingSnapshot = undefined;
        side.abort();
      }
    }).catch(() => {});
  }
}
