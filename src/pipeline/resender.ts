import { OperatorError } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import { ignore } from '../core/waiting.ts';
import type { DeadLetter } from '../store/dead-letters.ts';
import type { Store, Table } from '../store/store.ts';
import { compileAddress } from './address.ts';
import type { Destinations } from './destinations.ts';
import type { Binding } from './model.ts';
import type { Cause } from './outgoing.ts';
import { withTrueSince } from './payload-times.ts';
import type { Route } from './route.ts';

/** A step that makes several messages of one adds such an ending to its id. */
const DERIVED_ENDING = /[^\w-][\w-]*$/;

/** Finds where a dead letter belongs in the present config, and sends it there. */
export class Resender {
  readonly #store: Store;
  readonly #destinations: Destinations;
  /** By route, the other routes of its receiver when it last made a dead letter. None of those is a new name for it. */
  readonly #contemporaries: Table<string[]>;
  readonly #recorded = new Set<string>();
  /** By route and message id, why a message that is being redriven has failed again. */
  readonly #watched = new Map<string, { cause?: Cause }>();
  #routes: ReadonlyMap<string, Route> = new Map();

  constructor(store: Store, destinations: Destinations) {
    this.#store = store;
    this.#destinations = destinations;
    this.#contemporaries = store.table('route-contemporaries');
  }

  configure(routes: ReadonlyMap<string, Route>): void {
    this.#routes = routes;
    this.#recorded.clear();
  }

  gaveUp(routeId: string, { id }: Message, cause: Cause): void {
    if (!this.#recorded.has(routeId)) this.#recordContemporaries(routeId);
    if (this.#watched.size === 0) return;
    for (let own = id, longer = ''; own !== longer; [longer, own] = [own, own.replace(DERIVED_ENDING, '')]) {
      const watch = this.#watched.get(`${routeId} ${own}`);
      if (watch) watch.cause ??= cause;
    }
  }

  /** A `Resend`: to the sender that failed or else its binding's or, if it reached no sender, through its route. */
  async resend(letter: DeadLetter, toRoute?: string): Promise<Error | undefined> {
    const destination = letter.category === 'outage' ? this.#destinations.get(letter.sender_id) : undefined;
    if (destination && (await destination.redrivesItself(letter.id))) return undefined;
    // The operator asks for it now, whatever its expiry was.
    const message = letter.message.with({ expiresAt: undefined });
    if (letter.sender_id === '') return this.#throughRoute({ ...letter, message }, toRoute);
    const binding = this.#bindingOf(letter, toRoute);
    const sending = (id: string): boolean => this.#destinations.get(id)?.retrying.sender !== undefined;
    const bound = binding?.targets.map(({ sender_id }) => sender_id) ?? [];
    const original = sending(letter.sender_id) && (toRoute === undefined || bound.includes(letter.sender_id));
    const senderIds = original ? [letter.sender_id] : bound.filter(sending);
    if (senderIds.length === 0) {
      if (toRoute !== undefined) return this.#throughRoute({ ...letter, message }, toRoute);
      const missing = `the config has no sender "${letter.sender_id}" and no binding "${letter.binding_id}"`;
      throw new OperatorError(`${missing}; name a route for it (--to-route)`);
    }
    // Streams take no address. For the others, the binding's may have been corrected since.
    const addressed = binding && binding.targets[0]?.kind !== 'stream';
    const address = addressed ? compileAddress(binding.address, binding.filters)(message) : letter.address;
    const senders = senderIds.map((id) => this.#destinations.get(id)?.retrying.sender);
    await Promise.all(senders.map((sender) => sender?.send(withTrueSince(message), address, letter.route_id)));
    return undefined;
  }

  async #throughRoute(letter: DeadLetter, toRoute: string | undefined): Promise<Error | undefined> {
    const route = toRoute === undefined ? this.#routeOf(letter) : this.#named(toRoute);
    const key = `${route.config.id} ${letter.message.id}`;
    const watch = this.#watched.get(key) ?? {};
    this.#watched.set(key, watch);
    try {
      const pending = route.redrive(letter);
      this.#store.hurry();
      await pending;
    } finally {
      this.#watched.delete(key);
    }
    return watch.cause && new OperatorError(`it failed again, as ${watch.cause.code}: ${watch.cause.reason}`);
  }

  #named(routeId: string): Route {
    const route = this.#routes.get(routeId);
    if (!route) throw new OperatorError(`the config has no route "${routeId}"`);
    return route;
  }

  #routeOf(letter: DeadLetter): Route {
    const routes = this.#successorsOf(letter);
    if (routes[0] && routes.length === 1) return routes[0];
    const choices = routes.length > 1 ? `, such as ${routes.map(({ config }) => config.id).join(' or ')}` : '';
    throw new OperatorError(`the config has no route "${letter.route_id}"; name one (--to-route)${choices}`);
  }

  /** Its own route or, if that is gone, those that it may have been renamed to. */
  #successorsOf({ route_id, source_id, message }: DeadLetter): Route[] {
    const own = this.#routes.get(route_id);
    if (own) return [own];
    const earlier = new Set(this.#contemporaries.get(route_id));
    return [...this.#routes.values()].filter(
      (route) =>
        route.config.receiver_id === source_id && !earlier.has(route.config.id) && route.selects(message.subject),
    );
  }

  #bindingOf(letter: DeadLetter, toRoute: string | undefined): Binding | undefined {
    const bindingsOf = (routes: Iterable<Route>): Binding[] => [...routes].flatMap(({ config }) => config.bindings);
    const same = ({ id }: Binding): boolean => id === letter.binding_id;
    const own = bindingsOf(toRoute === undefined ? this.#successorsOf(letter) : [this.#named(toRoute)]);
    const found = own.find(same) ?? (toRoute === undefined ? bindingsOf(this.#routes.values()).find(same) : undefined);
    if (found) return found;
    const toSender = own.filter(({ targets }) => targets.some(({ sender_id }) => sender_id === letter.sender_id));
    if (toRoute !== undefined) return toSender[0] ?? (own.length === 1 ? own[0] : undefined);
    // A flow's bindings are renamed with it.
    return toSender.length === 1 && !this.#routes.has(letter.route_id) ? toSender[0] : undefined;
  }

  #recordContemporaries(routeId: string): void {
    this.#recorded.add(routeId);
    const receiverId = this.#routes.get(routeId)?.config.receiver_id;
    if (receiverId === undefined) return;
    const others = [...this.#routes].flatMap(([id, { config }]) =>
      id !== routeId && config.receiver_id === receiverId ? id : [],
    );
    if (String(others) !== String(this.#contemporaries.get(routeId) ?? []))
      this.#contemporaries.put(routeId, others, true).catch(ignore);
  }
}
