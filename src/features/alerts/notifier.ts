import type { Pending } from '../../core/contracts.ts';
import { describeError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import type { Counter, Metrics } from '../../core/metrics.ts';
import { clockMark, wallNow } from '../../core/wall-clock.ts';
import { member } from '../../match/path.ts';
import type { Binding } from '../../pipeline/model.ts';
import { markSince } from '../../pipeline/payload-times.ts';
import { maskSecrets, type ThrottledLog, throttled } from '../../platform/log.ts';
import { ActivityLog } from '../activity-log.ts';
import { ALERT_TOPICS, type AlertChange, type FiringAlert } from '../alert-access.ts';
import type { Services } from '../services.ts';
import { Digests, type Recipients } from './digests.ts';
import { deletionOf, messageOf, topicOf } from './messages.ts';
import type { LogEntry, TestResult } from './shapes.ts';
import type { AlertConfig } from './spec.ts';

const TEST_TIMEOUT_MS = 20_000;

export type NotifierServices = Pick<Services, 'log' | 'bus' | 'store' | 'pipeline' | 'broker'>;

interface Destinations {
  bindings: readonly Binding[];
  /** Those that get every change, and those that get digests. */
  each: Recipients | undefined;
  digests: Recipients | undefined;
}

/** Gets each change to its destinations, the broker and the log. */
export class Notifier {
  readonly log: ActivityLog<LogEntry>;
  readonly #services: NotifierServices;
  readonly #warnings: ThrottledLog;
  readonly #digests: Digests;
  readonly #changes: Counter;
  readonly #lost: Counter;
  #destinations = new Map<string, Destinations>();
  #waiting: [change: AlertChange, sinceMark: string | undefined][] = [];

  constructor(services: NotifierServices, metrics: Metrics) {
    this.#services = services;
    this.#warnings = throttled(services.log);
    this.#changes = metrics.counter('alert_changes_total', 'Times that an alert has fired or resolved.');
    this.#lost = metrics.counter('alert_failures_total', 'Alert messages that could be neither stored nor sent.');
    this.log = new ActivityLog(services.store, 'alerts-log');
    this.#digests = new Digests({
      store: services.store,
      audienceOf: (alert) => this.#destinations.get(alert)?.digests,
      send: (audience, message) => this.#send(audience, message),
    });
  }

  /** Call it once the pipeline has the same config. */
  configure(alerts: readonly AlertConfig[], firing: readonly FiringAlert[]): void {
    const routes = new Map(this.#services.pipeline.routes().map((route) => [route.id, route]));
    this.#destinations = new Map(
      alerts.map(({ id, to: routeId = '', digest }) => {
        const bindings = routes.get(routeId)?.bindings ?? [];
        const audience = (digested: boolean): Recipients | undefined => {
          const chosen = bindings.filter(({ for_people = false }) => (digest ?? for_people) === digested);
          return chosen.length > 0 ? { routeId, bindingIds: chosen.map((binding) => binding.id) } : undefined;
        };
        return [id, { bindings, each: audience(false), digests: audience(true) }];
      }),
    );
    this.#digests.resume();
    this.#flush();
    this.#mendRetained(firing);
  }

  /** It leaves once the reading that caused it has been delivered, and before the store's next commit. */
  tell(change: AlertChange, provisional: boolean): void {
    if (this.#waiting.push([change, provisional ? clockMark() : undefined]) === 1) queueMicrotask(() => this.#flush());
  }

  /** It ends with no recovery, since nobody knows that there was one. */
  removed(alert: string, subject: string): void {
    this.log.add({ alert, subject, event: 'removed', message: `${alert}: the config no longer watches ${subject}` });
    // With a broker, `configure` deletes what it retains.
    if (!this.#services.broker()) this.#services.bus.announce(deletionOf(topicOf({ alert, subject })));
  }

  labelsOf(alert: string): string[] {
    return this.#destinations.get(alert)?.bindings.map(({ id, label = id }) => label) ?? [];
  }

  /** Sends a made-up change to each destination, and says what came of it. */
  test({ id, to = '' }: AlertConfig): Promise<TestResult[]> {
    const text = `Test: this is how the alert ${id} reaches you`;
    const change = { alert: id, subject: 'test', state: 'firing', value: null, message: text, test: true } as const;
    const message = messageOf({ ...change, since: wallNow() });
    const tryOut = ({ id: bindingId, label = bindingId }: Binding): Promise<TestResult> =>
      new Promise((resolve) => {
        const fail = (error: unknown): void => resolve({ to: label, error: maskSecrets(describeError(error)) });
        setTimeout(fail, TEST_TIMEOUT_MS, `no answer within ${TEST_TIMEOUT_MS / 1000} s`).unref();
        this.#services.pipeline.tryOut(to, bindingId, message).then(() => resolve({ to: label }), fail);
      });
    return Promise.all(this.#destinations.get(id)?.bindings.map(tryOut) ?? []);
  }

  stop(): void {
    this.#flush();
    this.#digests.pause();
  }

  #flush(): void {
    for (const [change, sinceMark] of this.#waiting.splice(0)) {
      const { alert, subject, state, reminder, message: text } = change;
      const { each, digests } = this.#destinations.get(alert) ?? {};
      const message = messageOf(change);
      const outgoing = markSince(message, sinceMark);
      if (each) this.#send(each, outgoing);
      if (digests) this.#digests.add(outgoing);
      if (reminder) continue;
      this.#changes.value++;
      this.log.add({ alert, subject, event: state, message: text });
      this.#retain(message.with({ retained: true }));
    }
  }

  #send({ routeId, bindingIds }: Recipients, message: Message): void {
    this.#attempt(
      'an alert was not sent',
      () => this.#services.pipeline.warn(routeId, bindingIds, message),
      this.#lost,
    );
  }

  #retain(message: Message): void {
    const broker = this.#services.broker();
    if (broker) this.#attempt("an alert's retained state was not stored", () => broker.publish(message));
    else this.#services.bus.announce(message);
  }

  #attempt(warning: string, action: () => Pending, failures?: Counter): void {
    (async () => action())().catch((error: unknown) => {
      if (failures) failures.value++;
      this.#warnings.warn(warning, { cause: describeError(error) }, warning);
    });
  }

  /** Alerts come and go with the config, and so may the broker. */
  #mendRetained(firing: readonly FiringAlert[]): void {
    const missing = new Map(firing.map((alert) => [topicOf(alert), alert]));
    for (const message of [...(this.#services.broker()?.retained(`${ALERT_TOPICS}#`) ?? [])]) {
      const { subject: topic, via } = message;
      // Another gateway may have forwarded its own.
      if (!via.includes(ALERT_TOPICS)) continue;
      const saysFiring = member(message.json(), 'state') === 'firing';
      const isRight = saysFiring ? missing.delete(topic) : this.#destinations.has(topic.split('/')[1] ?? '');
      if (!isRight) this.#retain(deletionOf(topic));
    }
    for (const { alert, subject, state, value, since, message } of missing.values())
      this.#retain(messageOf({ alert, subject, state, value, since, message }).with({ retained: true }));
  }
}
