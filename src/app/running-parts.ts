import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Config } from '../config/config.ts';
import type { Connector, PartContext, Serving } from '../connectors/connector.ts';
import type { PartKind } from '../connectors/spec.ts';
import type { Inlet, Receiver, Sender, Session } from '../core/contracts.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { Link } from '../core/link.ts';
import type { Metrics } from '../core/metrics.ts';
import { settledOrAborted } from '../core/waiting.ts';
import type { Endpoint } from '../http/endpoint.ts';

export interface PartServices extends Omit<PartContext, 'link' | 'session'> {
  connectorFor(transport: string): Promise<Connector>;
}

interface Declared {
  id: string;
  transport: string;
  session_id?: string | undefined;
}

export interface Running<Part> {
  readonly kind: PartKind;
  readonly config: Declared;
  readonly part: Part;
  readonly link: Link;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly session: Running<Session> | undefined;
}

type ById<Part> = ReadonlyMap<string, Running<Part>>;

const FACTORY = { session: 'createSession', receiver: 'createReceiver', sender: 'createSender' } as const;

function missingFrom<Part>(parts: ById<Part>, others: ById<Part>): Running<Part>[] {
  return [...parts.values()].filter((running) => others.get(running.config.id) !== running);
}

/** The sessions, receivers and senders of one config. The next config's set shares those that did not change. */
export class RunningParts {
  readonly sessions = new Map<string, Running<Session>>();
  readonly receivers = new Map<string, Running<Receiver & Serving>>();
  readonly senders = new Map<string, Running<Sender & Serving>>();

  get all(): Running<unknown>[] {
    return [...this.sessions.values(), ...this.receivers.values(), ...this.senders.values()];
  }

  get endpoints(): Endpoint[] {
    return [...this.receivers.values(), ...this.senders.values()].flatMap(({ part }) => part.endpoints ?? []);
  }

  /** Builds what is new or changed into `next`, and starts nothing. */
  async buildInto(next: RunningParts, config: Config, services: PartServices): Promise<void> {
    const fill = async <Part>(
      kind: PartKind,
      wanted: readonly Declared[],
      old: ById<Part>,
      into: Map<string, Running<Part>>,
    ): Promise<void> => {
      for (const declared of wanted) {
        const session = next.sessions.get(declared.session_id ?? '');
        const kept = old.get(declared.id);
        const unchanged = kept && kept.session === session && isDeepStrictEqual(kept.config, declared);
        into.set(declared.id, unchanged ? kept : await build<Part>(kind, declared, session, services));
      }
    };
    await fill('session', config.sessions, this.sessions, next.sessions);
    await fill('receiver', config.receivers, this.receivers, next.receivers);
    await fill('sender', config.senders, this.senders, next.senders);
  }

  /** Lets go of the parts that `other` does not share. */
  discard(other: RunningParts): void {
    const shared = new Set(other.all);
    for (const running of this.all) if (!shared.has(running)) running.metrics.dispose();
  }

  /**
   * Call it once the set is out of use. An error keeps the variables of the calls in which it was made, so a stopped
   * part's last error holds the set that replaced it. Unless that is emptied in its turn, every config stays in memory.
   */
  clear(): void {
    for (const parts of [this.sessions, this.receivers, this.senders]) parts.clear();
  }

  /** New before old, so that a stream whose sender is replaced stays open. Resolves once the old have stopped. */
  swapSenders(next: RunningParts, deadline: AbortSignal): Promise<void> {
    for (const { part } of missingFrom(next.senders, this.senders)) part.start();
    return stopAll(missingFrom(this.senders, next.senders), deadline, (sender) => sender.stop(deadline));
  }

  swapReceivers(next: RunningParts, deadline: AbortSignal, inletOf: (id: string) => Inlet): Promise<void> {
    const stopped = stopAll(missingFrom(this.receivers, next.receivers), deadline, (receiver) =>
      receiver.stop(deadline, true),
    );
    for (const { part, config } of missingFrom(next.receivers, this.receivers)) part.start(inletOf(config.id));
    return stopped;
  }

  stopReceivers(deadline: AbortSignal, chosen: (receiver: Running<Receiver>) => boolean): Promise<void> {
    return stopAll([...this.receivers.values()].filter(chosen), deadline, (receiver) => receiver.stop(deadline));
  }

  /** Old before new, since a broker lets only one connection hold a client id. */
  async swapSessions(next: RunningParts, deadline: AbortSignal, retired: boolean): Promise<void> {
    await stopAll(missingFrom(this.sessions, next.sessions), deadline, (session) => session.stop(deadline, retired));
    for (const { part } of missingFrom(next.sessions, this.sessions)) part.start();
  }
}

async function build<Part>(
  kind: PartKind,
  config: Declared,
  session: Running<Session> | undefined,
  { connectorFor, ...services }: PartServices,
): Promise<Running<Part>> {
  const log = services.log.child({ [kind]: config.id });
  const metrics = services.metrics.child({ [kind]: config.id });
  const link = new Link(log);
  metrics.gauge('link_up', '1 while a session, receiver or sender can do its work.', () => Number(link.state === 'up'));
  try {
    const connector = await connectorFor(config.transport);
    const part = await connector[FACTORY[kind]]?.(config as never, {
      ...services,
      log,
      metrics,
      link,
      session: session?.part as never,
    });
    return { kind, config, part: part as Part, link, log, metrics, session };
  } catch (error) {
    metrics.dispose();
    throw new OperatorError(`${kind} ${config.id}: ${describeError(error)}`, { cause: error });
  }
}

/** One part that fails to stop, or overruns the deadline, holds up no other. */
function stopAll<Part>(
  parts: readonly Running<Part>[],
  deadline: AbortSignal,
  stop: (part: Part) => Promise<void>,
): Promise<void> {
  const stops = parts.map(({ part, log }) =>
    stop(part).catch((error) => log.warn({ cause: describeError(error) }, 'did not stop cleanly')),
  );
  return settledOrAborted(Promise.all(stops), deadline);
}
