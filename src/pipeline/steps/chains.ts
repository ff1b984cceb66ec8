import type { Logger } from 'pino';
import type { RouteConfig } from '../model.ts';
import { StepChain } from './chain.ts';

/** The steps of every route. It outlives reloads, and so does the state of each step that a reload leaves alone. */
export class StepChains {
  readonly #log: Logger;
  #chains = new Map<string, StepChain>();

  constructor(log: Logger) {
    this.#log = log;
  }

  /** Undefined for a route with no steps. */
  of(routeId: string): StepChain | undefined {
    return this.#chains.get(routeId);
  }

  /** Call while the old routes can still deliver: steps that are removed send what they hold. */
  configure(routes: readonly RouteConfig[]): void {
    const ids = new Set(routes.map(({ id }) => id));
    const old = new Map(this.#chains);
    const next = new Map<string, StepChain>();
    for (const route of routes.filter(({ steps }) => steps?.length)) {
      // An edit of a flow can change its id.
      const previous =
        old.get(route.id) ??
        [...old.values()].find(({ route: { id, receiver_id } }) => !ids.has(id) && receiver_id === route.receiver_id);
      if (previous) old.delete(previous.route.id);
      // What it holds was meant for the old destinations.
      if (previous && previous.route.id !== route.id) previous.flush();
      next.set(route.id, new StepChain(route, previous, this.#log));
    }
    for (const chain of old.values()) chain.close();
    this.#chains = next;
  }

  /** Sends what the steps hold. With `close`, they hold nothing from now on. Never rejects. */
  flush({ close }: { close: boolean }): Promise<unknown> | undefined {
    const pending = [...this.#chains.values()].flatMap((chain) => (close ? chain.close() : chain.flush()) ?? []);
    return pending.length > 0 ? Promise.allSettled(pending) : undefined;
  }

  /** Nothing waits for room in a store any longer. */
  abandon(): void {
    for (const chain of this.#chains.values()) chain.abandon();
  }
}
