import type { KeyObject } from 'node:crypto';
import { formatSeconds } from '../../core/display.ts';
import { describeError } from '../../core/errors.ts';
import { deferred } from '../../core/waiting.ts';
import {
  type ConfigHeader,
  type Header,
  nextSequence,
  orderId,
  signOrder,
  type UpdateHeader,
} from '../../features/fleet/orders.ts';
import { hasEnded } from '../../features/fleet/progress.ts';
import type { Outcome, Site } from '../../features/fleet/shapes.ts';
import { siteTopic } from '../../features/fleet/topics.ts';
import type { CentreLink } from './centre-link.ts';

/** Orders go at QoS 0, which a broker may drop, and one that restarts may have lost what it retained. */
const REPEAT_EVERY_MS = 30_000;

type Unaddressed<Own> = Omit<Own, 'site' | 'sequence'>;
type Progress = Omit<Outcome, 'id' | 'sequence'>;

/** Beside a site's own states there are `waiting`, for one that is off, `no_answer` and `skipped`. */
export type SiteResult = Progress & { name: string };

export interface RolloutPlan {
  content: Unaddressed<ConfigHeader> | Unaddressed<UpdateHeader>;
  body: Buffer;
  key: KeyObject;
  atOnce: number;
  timeoutMs: number;
  offlineWaitMs: number;
  onProgress(result: SiteResult, hasEnded: boolean): void;
}

/** Sends one order to many sites: to one alone, then a few at a time, and to those that are off last of all. */
export class Rollout {
  readonly #centre: CentreLink;
  readonly #plan: RolloutPlan;
  readonly #results = new Map<string, SiteResult>();
  readonly #unsent: Set<string>;
  readonly #names: readonly string[];
  #stopped = false;

  constructor(centre: CentreLink, names: readonly string[], plan: RolloutPlan) {
    this.#centre = centre;
    this.#plan = plan;
    this.#names = names;
    this.#unsent = new Set(names);
  }

  async run(): Promise<SiteResult[]> {
    const work = async (): Promise<void> => {
      for (let name = this.#nextOnline(); name; name = this.#nextOnline()) await this.#send(name);
    };
    const first = this.#nextOnline();
    if (first) await this.#send(first);
    await Promise.all(Array.from({ length: Math.min(this.#plan.atOnce, this.#unsent.size) }, work));
    if (!this.#stopped) await Promise.all([...this.#unsent].map((name) => this.#send(name)));
    return this.#names.map((name) => this.#results.get(name) ?? { name, state: 'skipped' });
  }

  #nextOnline(): string | undefined {
    if (this.#stopped) return undefined;
    for (const name of this.#unsent) if (this.#centre.sites.get(name)?.online) return name;
    return undefined;
  }

  #lastOutcome(site: Site | undefined): Outcome | undefined {
    return (this.#plan.content.kind === 'config' ? site?.last_update : site?.system_update) ?? undefined;
  }

  async #send(name: string): Promise<void> {
    this.#unsent.delete(name);
    const { content, body, key, onProgress } = this.#plan;
    const site = this.#centre.sites.get(name);
    const header: Header = {
      ...content,
      ...(content.kind === 'config' && { base: site?.config }),
      ...nextSequence(Date.now(), this.#lastOutcome(site)?.sequence),
      site: name,
    };
    const result = { name, ...(await this.#deliver(header, signOrder(header, body, key))) };
    this.#stopped ||= result.state !== 'confirmed';
    this.#results.set(name, result);
    onProgress(result, true);
  }

  async #deliver({ site: name, kind, sequence }: Header, payload: Buffer): Promise<Progress> {
    const centre = this.#centre;
    const { timeoutMs, offlineWaitMs, onProgress } = this.#plan;
    const [topic, id] = [siteTopic(name, kind), orderId(payload)];
    const ending = deferred<Progress>();
    const earlier = this.#lastOutcome(centre.sites.get(name));
    let latest: Progress | undefined;
    let timer: NodeJS.Timeout | undefined;
    let hasBeenOnline = false;

    const giveUp = (): void => {
      const lastWord = latest ? `it was last ${latest.state.replaceAll('_', ' ')}` : 'the order stays at the broker';
      ending.resolve({
        state: 'no_answer',
        cause: `nothing final within ${formatSeconds(timeoutMs / 1000)}; ${lastWord}`,
      });
    };
    const look = (): void => {
      const site = centre.sites.get(name);
      const outcome = this.#lastOutcome(site);
      if (site?.online && !hasBeenOnline) {
        hasBeenOnline = true;
        clearTimeout(timer);
        timer = setTimeout(giveUp, timeoutMs);
      }
      if (outcome?.id === id) {
        const { state, percent, cause, problems } = outcome;
        const isNews = JSON.stringify(latest) !== JSON.stringify({ state, percent, cause, problems });
        latest = { state, percent, cause, problems };
        if (hasEnded(outcome)) ending.resolve(latest);
        else if (isNews) onProgress({ name, ...latest }, false);
      } else if (site?.rejected?.id === id) {
        ending.resolve({ state: 'refused', cause: site.rejected.cause });
      } else if (outcome && outcome.id !== earlier?.id && outcome.sequence >= sequence) {
        ending.resolve({ state: 'failed', cause: 'another push took its place' });
      }
    };
    const leaveWaiting = (): void => {
      if (hasBeenOnline) return;
      const state = centre.sites.get(name) ? 'it is offline' : 'no site of this name has reported yet';
      const waiting = { state: 'waiting', cause: `${state}; the order stays at the broker for when it connects` };
      if (offlineWaitMs > 0) onProgress({ name, ...waiting }, false);
      timer = setTimeout(() => ending.resolve(waiting), offlineWaitMs);
    };
    const repeater = setInterval(() => {
      const isDue = !latest || (kind === 'config' && latest.state === 'on_trial');
      if (isDue && centre.sites.get(name)?.online) centre.repeat(topic, payload);
    }, REPEAT_EVERY_MS);

    centre.watchers.set(name, look);
    look();
    try {
      await centre.retain(topic, payload);
      leaveWaiting();
      return await ending.promise;
    } catch (error) {
      return { state: 'failed', cause: describeError(error) };
    } finally {
      centre.watchers.delete(name);
      clearTimeout(timer);
      clearInterval(repeater);
    }
  }
}
