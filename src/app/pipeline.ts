import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/config.ts';
import type { Change, HealthCause, Inlet, Pending } from '../core/contracts.ts';
import { deadlineIn } from '../core/deadline.ts';
import type { Message } from '../core/message.ts';
import type { RedriveResult } from '../core/redrive-result.ts';
import type { HasSideChannel, SideChannel } from '../core/side-channel.ts';
import { ignore } from '../core/waiting.ts';
import type { PartStatus, PipelineControl } from '../features/pipeline-control.ts';
import type { Endpoint } from '../http/endpoint.ts';
import type { StrandedBacklog } from '../pipeline/destinations.ts';
import { explain, type RouteExplanation } from '../pipeline/explain.ts';
import type { RouteConfig, Routing } from '../pipeline/model.ts';
import { Redriver } from '../pipeline/redrive.ts';
import { Router, type RouterContext } from '../pipeline/router.ts';
import { loadSteps } from '../pipeline/steps/load.ts';
import type { DeadLetter } from '../store/dead-letters.ts';
import { type PartServices, type Running, RunningParts } from './running-parts.ts';

export interface PipelineContext extends RouterContext {
  redriveToQueue(letter: DeadLetter): Promise<void>;
}

const isEmbedded = ({ config }: Running<unknown>): boolean => config.transport === 'broker';

/** The sessions, receivers and senders of the running config, and the routes between them. */
export class Pipeline implements PipelineControl {
  readonly #context: PipelineContext;
  readonly #router: Router;
  readonly #redriver: Redriver;
  #parts = new RunningParts();
  #routing: Routing | undefined;

  constructor(context: PipelineContext) {
    this.#context = context;
    this.#router = new Router(context);
    this.#redriver = new Redriver(context.deadLetters, (letter, toRoute) =>
      letter.category === 'queue'
        ? context.redriveToQueue(letter).then(() => undefined)
        : this.#router.resender.resend(letter, toRoute),
    );
  }

  /** `endpoints` are those that the parts serve once the change is committed. */
  async prepare(
    config: Config,
    connectorFor: PartServices['connectorFor'],
  ): Promise<Change & { endpoints: Endpoint[] }> {
    const { log, metrics } = this.#context;
    const [old, next] = [this.#parts, new RunningParts()];
    const abort = async (): Promise<void> => next.discard(old);
    try {
      await loadSteps(config.routing);
      await old.buildInto(next, config, {
        log,
        metrics,
        configDir: config.directory,
        connectorFor,
      });
    } catch (error) {
      await abort();
      throw error;
    }
    return {
      endpoints: next.endpoints,
      commit: ignore,
      // Messages move from here on, so every other part must have its new config first.
      afterCommit: async () => {
        await this.#swap(next, config);
        await old.swapSessions(next, deadlineIn(config.bridge.drain_timeout), true);
        old.clear();
      },
      abort,
    };
  }

  /** The first of a stop's three steps: nothing more comes in from outside, or leaves an outbox. */
  async stopIntake(deadline: AbortSignal): Promise<void> {
    await this.#router.flushSteps(deadline);
    this.#router.beginStopping();
    await Promise.all([
      this.#parts.stopReceivers(deadline, (part) => !isEmbedded(part)),
      this.#router.stopDraining(deadline),
    ]);
    await this.#router.closeSteps(deadline);
  }

  /** They outlast the broker, or it would acknowledge a publish that no route is left to take. */
  stopBrokerReceivers(deadline: AbortSignal): Promise<void> {
    return this.#parts.stopReceivers(deadline, isEmbedded);
  }

  async stop(deadline: AbortSignal): Promise<void> {
    this.#router.close();
    const none = new RunningParts();
    await this.#parts.swapSenders(none, deadline);
    await this.#parts.swapSessions(none, deadline, false);
  }

  parts(): PartStatus[] {
    return this.#parts.all.map(({ kind, config: { id, transport }, link }) => {
      const destination = kind === 'sender' ? this.#router.destination(id) : undefined;
      const blocked = kind === 'receiver' && this.#router.inlet(id)?.blocked;
      const trouble = blocked ? 'a store is full, so its source is left waiting' : destination?.outage;
      return {
        kind,
        id,
        transport,
        state: link.state === 'up' && trouble !== undefined ? 'down' : link.state,
        cause: (blocked ? trouble : link.cause) ?? trouble ?? link.advice,
        backlog: destination?.waiting,
        outbox: destination?.outboxInUse ? destination.outbox.fill() : undefined,
        overflow: destination?.overflow.record,
      };
    });
  }

  *health(): Generator<HealthCause> {
    for (const { kind, id, state, cause } of this.parts()) {
      if (state === 'down') yield { code: 'link_down', message: `${kind} ${id} is down: ${cause}` };
    }
    yield* this.#router.health();
  }

  /** Throws if messages could not pass now. */
  proveMoving(): void {
    this.#router.proveMoving();
  }

  sideChannel(sessionId: string): SideChannel | undefined {
    return (this.#parts.sessions.get(sessionId)?.part as Partial<HasSideChannel> | undefined)?.sideChannel;
  }

  routes(): readonly RouteConfig[] {
    return this.#routing?.routes ?? [];
  }

  explain(message: Message, from?: string): RouteExplanation[] {
    const [receivers, senders] = [this.#parts.receivers, this.#parts.senders].map((parts) =>
      [...parts.values()].map(({ config }) => config),
    );
    return this.#routing ? explain(this.#routing, message, { receivers, senders, from }) : [];
  }

  inject(routeId: string, message: Message): Pending {
    return this.#router.inject(routeId, message);
  }

  warn(routeId: string, bindingIds: readonly string[], message: Message): Pending {
    const pending = this.#router.route(routeId).warn(bindingIds, message);
    this.#context.store.hurry();
    return pending;
  }

  tryOut(routeId: string, bindingId: string, message: Message): Promise<void> {
    return this.#router.route(routeId).tryOut(bindingId, message);
  }

  redrive(ids: readonly string[], toRoute?: string): Promise<RedriveResult> {
    return this.#redriver.redrive(ids, toRoute);
  }

  stranded(): StrandedBacklog[] {
    return this.#router.destinations.stranded();
  }

  abandon(senderId: string): Promise<number> {
    return this.#router.destinations.abandon(senderId);
  }

  dismiss(): Promise<void> {
    return this.#router.dismiss();
  }

  /** Resolves once the receivers and senders that were replaced have drained. */
  #swap(next: RunningParts, { routing, bridge }: Config): Promise<unknown> {
    const old = this.#parts;
    const rerouted = this.#routing && !isDeepStrictEqual(this.#routing.routes, routing.routes);
    const deadline = deadlineIn(bridge.drain_timeout);
    const inletOf = (id: string): Inlet => this.#router.inlet(id) as Inlet;
    this.#parts = next;
    this.#routing = routing;
    old.discard(next);
    const sendersStopped = old.swapSenders(next, deadline);
    this.#router.configure(routing, next.senders);
    const receiversStopped = old.swapReceivers(next, deadline, inletOf);
    if (rerouted) for (const [id, { part }] of next.receivers) part.refill?.(inletOf(id));
    return Promise.all([sendersStopped, receiversStopped]);
  }
}
