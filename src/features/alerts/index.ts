import type { Message } from '../../core/message.ts';
import { ignore } from '../../core/waiting.ts';
import type { Feature } from '../feature.ts';
import type { Services } from '../services.ts';
import { alertEndpoints } from './endpoints.ts';
import { Engine } from './engine.ts';
import { Notifier, type NotifierServices } from './notifier.ts';
import type { AlertConfig } from './spec.ts';
import { MAX_SUBJECT_LENGTH, MAX_TRACKS } from './subjects.ts';
import { TrackStore } from './track-store.ts';
import { watchTroubles } from './troubles.ts';

type AlertServices = NotifierServices & Pick<Services, 'metrics' | 'monitor' | 'deadLetters'>;

/** Tells people and programs when a reading, a silence or the gateway itself needs attention. */
export function create(services: AlertServices): Feature<AlertConfig[]> {
  const { bus, store, monitor } = services;
  const metrics = services.metrics.child({});
  const notifier = new Notifier(services, metrics);
  const tracks = new TrackStore(store.table('alerts'));
  const engine = new Engine({
    store: tracks,
    tell: (change, provisional) => notifier.tell(change, provisional),
    listening: () => monitor.running,
    removed: (alert, subject) => notifier.removed(alert, subject),
  });
  metrics.gauge('alerts_firing', 'Alerts that are firing now.', () => engine.episodes.firing.size);
  let unsubscribe: (() => void) | undefined;
  let stopWatchingTroubles = ignore;

  /** A door says OPEN once, so a reading is not acknowledged until what it has changed would outlast a power cut. */
  function take(message: Message): void {
    const before = tracks.lastSave;
    engine.take(message);
    const { lastSave } = tracks;
    if (lastSave === before || message.qos === 0) return;
    void bus.afterCause(() => {
      // By then the notifier has put its message into the same commit.
      queueMicrotask(() => store.hurry());
      return lastSave;
    });
  }

  function commit(alerts: readonly AlertConfig[]): void {
    engine.configure(alerts);
    unsubscribe ??= bus.subscribe(take);
    stopWatchingTroubles();
    stopWatchingTroubles = alerts.some(({ gateway }) => gateway) ? watchTroubles(engine, services) : ignore;
  }

  /** A sensor that died before its alert was written has left nothing but its retained message to know it by. */
  function expectRetained(alerts: readonly AlertConfig[]): void {
    const filters = new Set(alerts.flatMap(({ topic, silent_for }) => (silent_for && topic) || []));
    for (const filter of filters)
      for (const message of services.broker()?.retained(filter) ?? []) engine.take(message, true);
  }

  return {
    endpoints: alertEndpoints(engine, notifier),
    alerts: engine,
    async prepare(alerts) {
      return {
        commit: () => commit(alerts),
        afterCommit() {
          notifier.configure(alerts, engine.firing());
          expectRetained(alerts);
        },
        abort: async () => {},
      };
    },
    *health() {
      const { refused } = engine.subjects;
      const limits = `${MAX_TRACKS} pairs of an alert and a subject, of up to ${MAX_SUBJECT_LENGTH} characters`;
      if (refused) yield { code: 'alerts_limit', message: `${refused} is not watched: alerts follow ${limits}` };
    },
    async stop() {
      // The config has dropped the section, as opposed to the gateway stopping or the reload failing.
      if (unsubscribe && monitor.running) {
        engine.configure([]);
        notifier.configure([], []);
      }
      unsubscribe?.();
      stopWatchingTroubles();
      engine.stop();
      notifier.stop();
      metrics.dispose();
    },
  };
}
