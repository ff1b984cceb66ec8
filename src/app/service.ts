import type { Logger } from 'pino';
import type { Config } from '../config/config.ts';
import type { Address } from '../core/address.ts';
import { describeError } from '../core/errors.ts';
import { VERSION } from '../core/version.ts';
import { Systemd } from '../platform/systemd.ts';
import type { Candidate, ConfigFile } from './config-file.ts';
import { ConfigHistory, shortHash } from './config-history.ts';
import { ConfigUpdates } from './config-updates.ts';
import { ConfigWatcher } from './config-watcher.ts';
import { localUrl } from './find-gateway.ts';
import { Gateway } from './gateway.ts';
import { type Holder, InstanceLock } from './instance-lock.ts';
import { fallbackAdminKey } from './keys.ts';
import { type Location, lastStateDir, rememberStateDir } from './locations.ts';
import { maintenanceEndpoints } from './maintenance-endpoints.ts';
import { statusLine } from './status-line.ts';

/** The file or, if it is unusable, the last good config and the reason. */
async function chooseConfig(
  file: ConfigFile,
  location: Location,
): Promise<{ candidate: Candidate; refused?: unknown }> {
  const { good } = await ConfigHistory.open(lastStateDir(location), file.path);
  try {
    return { candidate: await file.parseFound(await file.read(), good) };
  } catch (refused) {
    if (!good) throw refused;
    return { candidate: await file.parse(good).catch(() => Promise.reject(refused)), refused };
  }
}

/** A gateway with all that keeps it running unattended. */
export class Service {
  #gateway!: Gateway;
  readonly #updates: ConfigUpdates;
  readonly #lock: InstanceLock;
  readonly #watcher: ConfigWatcher;
  readonly #systemd: Systemd;

  static async start(location: Location, file: ConfigFile, log: Logger): Promise<Service> {
    const watcher = new ConfigWatcher(file.path, log, () => file.reader.warmUp());
    const { candidate, refused } = await chooseConfig(file, location);
    const { state_dir: stateDir, log_level } = candidate.config.bridge;
    log.level = log_level;

    const lock = new InstanceLock();
    const cause = await lock.acquireIfWritable(stateDir);
    if (cause) log.warn({ stateDir, cause }, 'the state folder cannot be written: streams run, but nothing is stored');
    const service = new Service(file, await ConfigHistory.open(stateDir, file.path), lock, watcher, log);
    service.#gateway = await Gateway.open(stateDir, log, service.#updates, maintenanceEndpoints(location, stateDir));
    try {
      await service.#updates.start(candidate, refused);
    } catch (error) {
      await service.stop();
      throw error;
    }
    await rememberStateDir(location, stateDir).catch((error: unknown) =>
      log.debug({ cause: describeError(error) }, 'cannot note the state folder beside the config'),
    );
    file.reader.dismiss();
    service.#announce();
    return service;
  }

  private constructor(
    file: ConfigFile,
    history: ConfigHistory,
    lock: InstanceLock,
    watcher: ConfigWatcher,
    log: Logger,
  ) {
    this.#lock = lock;
    this.#watcher = watcher;
    this.#systemd = new Systemd(
      {
        health: () => this.#gateway.health(),
        statusLine: (health) => statusLine(this.#gateway, this.#updates.state().hash, health),
      },
      log,
    );
    this.#updates = new ConfigUpdates({
      file,
      history,
      log,
      activate: (config) => this.#activate(config),
      onOutcome: () => this.#systemd.report(),
      onUnfinished: () => watcher.reportAgain(),
    });
  }

  get shutdownTimeout(): number {
    return this.#gateway.config?.bridge.shutdown_timeout ?? 0;
  }

  /** For someone who has started the gateway in a terminal. */
  greetings(): string[] {
    return this.#gateway.features.flatMap((feature) => feature.greeting?.(this.#adminUrl) ?? []);
  }

  async reload(): Promise<void> {
    this.#systemd.reloading();
    await this.#watcher.claimSettled();
    await this.#updates.reloadFile('signal');
    this.#systemd.ready();
  }

  async stop(): Promise<void> {
    this.#gateway.running = false;
    const notified = this.#systemd.stopping();
    await this.#updates.close();
    this.#watcher.stop();
    await this.#gateway.stop();
    this.#lock.release();
    await notified;
  }

  get #adminUrl(): string {
    const { adminAddress, secure } = this.#gateway.http;
    return localUrl(adminAddress as Address, secure);
  }

  async #activate(config: Config): Promise<void> {
    const { http, store, log } = this.#gateway;
    if (!config.http.admin_api_key) http.adminKeyFallback ??= await fallbackAdminKey(store.directory, log);
    await this.#gateway.apply(config);
    this.#watcher.follow(config.config_watch, () => this.#updates.reloadFile('file'));
  }

  #access(): Holder['access'] {
    const key = this.#gateway.http.adminKey;
    return this.#gateway.running && key
      ? { adminUrl: this.#adminUrl, key, listeners: this.#gateway.listeners() }
      : undefined;
  }

  #announce(): void {
    this.#gateway.running = true;
    this.#lock.access = () => this.#access();
    this.#systemd.started();
    const facts = { ...this.#gateway.listeners(), version: VERSION, config: shortHash(this.#updates.state().hash) };
    // Scripts wait for this line, whatever the log level.
    this.#gateway.log.child({}, { level: 'info' }).info(facts, 'ready');
  }
}
