import { maskSecrets } from '../../platform/log.ts';
import type { Services } from '../services.ts';
import type { Engine } from './engine.ts';
import type { Trouble } from './spec.ts';
import { Track } from './track.ts';

const LOOK_EVERY_MS = 1000;
/** A new webhook or mail sender counts as up until its first attempt fails, which may take this long. */
const SETTLING_MS = 60_000;
const MAX_TEXT_LENGTH = 500;

type Sources = Pick<Services, 'monitor' | 'pipeline' | 'deadLetters'>;

interface Finding {
  kind: Trouble;
  subject: string;
  /** Undefined: it is too early to tell, so an alert neither starts nor ends. */
  text: string | undefined;
}

function kindOf(code: string): Trouble {
  if (code === 'outbox_filling' || code === 'outbox_overflow') return 'outbox_filling';
  if (/^(store_|history_(unavailable|not_stored|damaged))/.test(code)) return 'storage';
  return code === 'config_refused' ? code : 'any';
}

function* findings({ monitor, pipeline, deadLetters }: Sources, settling: boolean): Generator<Finding> {
  for (const { id, state, cause, backlog } of pipeline.parts()) {
    const link = { kind: 'link_down', subject: `link_down/${id}` } as const;
    if (state === 'down') yield { ...link, text: `${id} is down: ${maskSecrets(cause ?? '')}` };
    else if (state === 'connecting' || (settling && backlog)) yield { ...link, text: undefined };
  }
  for (const { code, message } of monitor.health().causes)
    if (code !== 'link_down') yield { kind: kindOf(code), subject: code, text: message };
  const { count } = deadLetters;
  const text = count === 1 ? 'a message is among the dead letters' : `${count} messages are among the dead letters`;
  if (count > 0) yield { kind: 'dead_letters', subject: 'dead_letters', text };
}

function review(engine: Engine, found: readonly Finding[]): void {
  const present = new Set<string>();
  for (const rule of engine.rules.values()) {
    const { id, gateway = [] } = rule.config;
    for (const { kind, subject, text } of gateway.length > 0 ? found : []) {
      if (!gateway.includes(kind) && !gateway.includes('any')) continue;
      const key = `${id}/${subject}`;
      present.add(key);
      if (text === undefined) continue;
      const track = engine.troubles.get(key) ?? new Track(rule, subject);
      engine.troubles.set(key, track);
      track.value = text.slice(0, MAX_TEXT_LENGTH);
      engine.episodes.judge(track, 'bad');
    }
  }
  for (const [key, track] of engine.troubles) {
    if (present.has(key)) continue;
    track.value = null;
    engine.episodes.end(track);
    engine.episodes.release(track);
    engine.troubles.delete(key);
  }
}

/** Feeds the gateway's own troubles to the alerts that ask for them. Returns a function that ends this. */
export function watchTroubles(engine: Engine, sources: Sources): () => void {
  const startedAt = performance.now();
  const timer = setInterval(() => {
    if (sources.monitor.running) review(engine, [...findings(sources, performance.now() - startedAt < SETTLING_MS)]);
  }, LOOK_EVERY_MS).unref();
  return () => clearInterval(timer);
}
