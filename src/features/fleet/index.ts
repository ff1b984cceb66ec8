import { setTimeout as sleep } from 'node:timers/promises';
import type { Change, HealthCause } from '../../core/contracts.ts';
import { describeError } from '../../core/errors.ts';
import { SerialQueue } from '../../core/serial-queue.ts';
import type { SideChannel, SideListener } from '../../core/side-channel.ts';
import { VERSION } from '../../core/version.ts';
import { ignore } from '../../core/waiting.ts';
import { type ThrottledLog, throttled } from '../../platform/log.ts';
import type { Feature } from '../feature.ts';
import type { Services } from '../services.ts';
import { ConfigPushes } from './config-push.ts';
import { Ledger, shortened } from './ledger.ts';
import { type ConfigHeader, isNewer, type Order, openOrder, orderId, type UpdateHeader } from './orders.ts';
import { hasFailed } from './progress.ts';
import { Reporter } from './reporter.ts';
import type { SiteStatus } from './shapes.ts';
import type { FleetConfig } from './spec.ts';
import { SystemPushes } from './system-push.ts';
import { ORDER_KINDS, type OrderKind, siteTopic } from './topics.ts';

type SiteServices = Pick<Services, 'log' | 'store' | 'pipeline' | 'monitor' | 'config' | 'offered'>;

const START_POLL_MS = 20;
/** A broker gives up on a silent connection after 1.5 keep-alives, and may be slow to look. */
const lateWillMs = ({ keep_alive }: FleetConfig): number => 2000 * keep_alive + 10_000;

/** This box as a site: it reports to the centre, and takes orders from it, over a remote's own connection. */
class FleetSite implements Feature<FleetConfig> {
  readonly #services: SiteServices;
  readonly #stopping = new AbortController();
  readonly #warnings: ThrottledLog;
  readonly #ledger: Ledger;
  readonly #reporter: Reporter;
  readonly #pushes: { config: ConfigPushes; update: SystemPushes };
  /** Orders of one kind are carried out one at a time, and of those that wait only the newest. */
  readonly #turns = { config: new SerialQueue(), update: new SerialQueue() };
  readonly #newest: Partial<Record<OrderKind, Order>> = {};
  #settings!: FleetConfig;
  #channel: SideChannel | undefined;
  #rejected: SiteStatus['rejected'];

  constructor(services: SiteServices) {
    const { log, store, config, offered } = services;
    this.#services = services;
    this.#warnings = throttled(log);
    this.#ledger = new Ledger(store, () => this.#reporter.tell());
    this.#reporter = new Reporter({
      status: () => this.#status(),
      // The status follows its copy down the link, so one acknowledgement does for both.
      retain: async (leaf, payload) =>
        this.#channel?.retain(siteTopic(this.#settings.name, leaf), payload, leaf === 'status' ? 1 : 0),
    });
    const common = { ledger: this.#ledger, log, stopping: this.#stopping.signal };
    this.#pushes = {
      config: new ConfigPushes({
        ...common,
        config,
        gatewayRuns: () => services.monitor.running,
        settings: () => this.#settings,
        resubscribe: () => this.#channel?.listen(this.#listener()),
        report: () => this.#reporter.publish(),
        linkTrouble: () => this.#linkTrouble(),
      }),
      update: new SystemPushes({
        ...common,
        stateDirectory: store.directory,
        systemUpdates: () => offered('systemUpdates'),
      }),
    };
  }

  async prepare(settings: FleetConfig): Promise<Change> {
    return { commit: ignore, afterCommit: () => this.#use(settings), abort: async () => {} };
  }

  *health(): Generator<HealthCause> {
    const refusal = this.#channel?.refusal ?? this.#reporter.refusal;
    if (refusal) yield { code: 'fleet_denied', message: `the centre's access rules shut this site out: ${refusal}` };
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#reporter.stop();
    // While the gateway stops, the listener still holds back a connection that a config on trial makes.
    if (this.#services.monitor.running) this.#channel?.listen(undefined);
  }

  get #isRunning(): boolean {
    return this.#services.monitor.running && !this.#stopping.signal.aborted;
  }

  #use(settings: FleetConfig): void {
    const [old, channel] = [this.#channel, this.#services.pipeline.sideChannel(settings.remote)];
    const hasOtherKeys = String(settings.trusted_keys) !== String(this.#settings?.trusted_keys);
    this.#settings = settings;
    this.#channel = channel;
    if (channel !== old) old?.listen(undefined);
    // An order that was turned down for its key may be good now.
    if (channel !== old || hasOtherKeys) channel?.listen(this.#listener());
    if (!old) for (const kind of ORDER_KINDS) void this.#turns[kind].run(() => this.#resume(kind));
  }

  async #resume(kind: OrderKind): Promise<void> {
    // The config's state is known only once the start has ended.
    while (!this.#services.monitor.running && !this.#stopping.signal.aborted) await sleep(START_POLL_MS);
    if (this.#isRunning) await this.#pushes[kind].resume();
  }

  #listener(): SideListener {
    const topics = ORDER_KINDS.map((kind) => siteTopic(this.#settings.name, kind));
    return {
      topics,
      connected: () => {
        // By then the link counts as up.
        setImmediate(() => this.#reporter.connected(lateWillMs(this.#settings)));
        return this.#pushes.config.trialEnd;
      },
      received: (topic, payload) => this.#receive(ORDER_KINDS[topics.indexOf(topic)] as OrderKind, payload),
    };
  }

  #receive(kind: OrderKind, payload: Buffer): void {
    if (payload.length === 0) return;
    let order: Order;
    try {
      order = openOrder(payload, { site: this.#settings.name, kind, keys: this.#settings.trusted_keys });
    } catch (error) {
      this.#reject(kind, orderId(payload), describeError(error));
      return;
    }
    if (kind === 'config') this.#pushes.config.heard(order as Order<ConfigHeader>);
    if (order.id === this.#newest[kind]?.id) return;
    if (this.#isStale(order) || order.header.sequence < (this.#newest[kind]?.header.sequence ?? 0)) return;
    this.#newest[kind] = order;
    if (kind === 'update') this.#pushes.update.giveWay();
    void this.#turns[kind].run(() => this.#carryOut(order));
  }

  async #carryOut(order: Order): Promise<void> {
    const { kind } = order.header;
    if (order !== this.#newest[kind]) return;
    try {
      if (!this.#isRunning || this.#isStale(order)) return;
      this.#rejected = undefined;
      if (kind === 'config') await this.#pushes.config.carryOut(order as Order<ConfigHeader>);
      else await this.#pushes.update.carryOut(order as Order<UpdateHeader>);
    } catch (error) {
      this.#reject(kind, order.id, `the site cannot record it: ${describeError(error)}`);
    } finally {
      if (order === this.#newest[kind]) this.#newest[kind] = undefined;
    }
  }

  #isStale({ id, header }: Order): boolean {
    const last = this.#ledger.entries[header.kind];
    if (isNewer(header, last?.sequence)) return false;
    // After a move to another broker, that one holds its own copy of the push.
    const isCopy = header.kind === 'config' && header.config === last?.config && !hasFailed(last);
    if (!isCopy) this.#reject(header.kind, id, 'it is not newer than the last one that the site took');
    return true;
  }

  #reject(kind: OrderKind, id: string, cause: string): void {
    // The broker sends the last order again on every connection.
    if (id === this.#ledger.entries[kind]?.id) return;
    this.#warnings.warn('rejected', { kind, cause }, 'ignored an order from the fleet');
    this.#rejected = { id, cause: shortened(cause) };
  }

  #linkTrouble(): string | undefined {
    const { remote } = this.#settings;
    const session = this.#services.pipeline.parts().find(({ kind, id }) => kind === 'session' && id === remote);
    return this.#channel?.refusal ?? this.#reporter.refusal ?? session?.cause;
  }

  #status(): SiteStatus | undefined {
    if (!this.#isRunning) return undefined;
    const { monitor, config, pipeline } = this.#services;
    const { status, causes } = monitor.health();
    return {
      online: true,
      version: VERSION,
      config: config.state().hash,
      health: status,
      causes: [...new Set(causes.map(({ code }) => code))],
      backlog: pipeline.parts().reduce((sum, { backlog = 0 }) => sum + backlog, 0),
      last_update: this.#ledger.entries.config ?? null,
      system_update: this.#ledger.entries.update,
      edited_locally: this.#pushes.config.editedLocally || undefined,
      rejected: this.#rejected,
      at: new Date().toISOString(),
    };
  }
}

export function create(services: SiteServices): Feature<FleetConfig> {
  return new FleetSite(services);
}
