import { createReadStream } from 'node:fs';
import { rm, stat, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { formatBytes } from '../../core/display.ts';
import { describeError } from '../../core/errors.ts';
import { ignore } from '../../core/waiting.ts';
import { maskSecrets } from '../../platform/log.ts';
import type { SystemUpdates } from '../system-updates.ts';
import { Download } from './download.ts';
import { type Ledger, shortened } from './ledger.ts';
import type { Order, UpdateHeader } from './orders.ts';
import { hasEnded } from './progress.ts';
import type { Outcome } from './shapes.ts';

const DOWNLOAD_FILE = 'fleet-download.raucb';
/** What a download leaves free, so that the store never fills the card because of one. */
const SPARE_BYTES = 64 << 20;
const POLL_MS = 500;
/** After a restart, the installer may take a while to say what it knows. */
const UNKNOWN_FOR_AT_MOST_MS = 5 * 60_000;

type Progress = Pick<Outcome, 'state' | 'percent' | 'cause'>;

interface Surroundings {
  ledger: Ledger;
  log: Logger;
  stateDirectory: string;
  stopping: AbortSignal;
  systemUpdates(): SystemUpdates | undefined;
}

/** Each step is a status, on a link that may be metered. */
const inTens = (percent: number): number => Math.floor(percent / 10) * 10;

/** Downloads a bundle, hands it to the image's installer, and follows it through the restart. */
export class SystemPushes {
  readonly #with: Surroundings;
  readonly #file: string;
  #superseded = new AbortController();

  constructor(surroundings: Surroundings) {
    this.#with = surroundings;
    this.#file = join(surroundings.stateDirectory, DOWNLOAD_FILE);
  }

  /** A newer order is waiting. What has been fetched stays, in case it is for the same bundle. */
  giveWay(): void {
    this.#superseded.abort();
  }

  /** Rejects, having done nothing, if the order cannot be recorded. */
  async carryOut({ id, header }: Order<UpdateHeader>): Promise<void> {
    const { ledger, systemUpdates } = this.#with;
    const { bundle, installation } = ledger.entries;
    this.#superseded = new AbortController();
    const isSameBundle = bundle?.sha256 === header.sha256;
    const last = isSameBundle ? (await systemUpdates()?.state().catch(ignore))?.update : undefined;
    const isInstalled = last?.id === installation && last?.stage === 'confirmed';
    if (!isSameBundle) await rm(this.#file, { force: true });
    await ledger.begin({
      update: { id, sequence: header.sequence, state: isInstalled ? 'confirmed' : 'downloading' },
      bundle: header,
      installation: isInstalled ? installation : undefined,
    });
    await this.resume();
  }

  /** Takes the recorded order on from wherever it stands. */
  async resume(): Promise<void> {
    const { ledger, log, stopping, systemUpdates } = this.#with;
    const { update, bundle, installation } = ledger.entries;
    if (!update || !bundle || hasEnded(update)) return;
    const system = systemUpdates();
    let ending: Progress = { state: 'refused', cause: 'only the appliance image takes system updates' };
    try {
      if (system) ending = await this.#follow(system, installation ?? (await this.#hand(system, bundle)));
    } catch (error) {
      if (stopping.aborted || this.#superseded.signal.aborted) return;
      ending = { state: 'failed', cause: describeError(error) };
    }
    await rm(this.#file, { force: true }).catch(ignore);
    log[ending.cause ? 'warn' : 'info'](ending, 'a pushed system update has ended');
    await ledger.record({ update: this.#at(ending) });
  }

  /** Resolves to the installer's id for it. */
  async #hand(system: SystemUpdates, bundle: UpdateHeader): Promise<string> {
    const { ledger, stopping } = this.#with;
    const { bytes, allow_older: allowOlder } = bundle;
    await this.#requireRoom(bytes);
    const download = new Download(bundle, {
      signal: AbortSignal.any([stopping, this.#superseded.signal]),
      onProgress: (received, cause) =>
        this.#show({ state: 'downloading', percent: inTens((100 * received) / bytes), cause }),
    });
    await download.to(this.#file);
    const source = createReadStream(this.#file, { highWaterMark: 1 << 20 });
    const { id, stage } = await system.installFrom(source, { bytes, allowOlder }).finally(() => source.destroy());
    await ledger.record({ update: this.#at({ state: stage }), installation: id });
    await rm(this.#file, { force: true });
    return id;
  }

  /** The installer takes a copy. */
  async #requireRoom(bytes: number): Promise<void> {
    const { bavail, bsize } = await statfs(this.#with.stateDirectory);
    const needed = 2 * bytes + SPARE_BYTES - ((await stat(this.#file).catch(ignore))?.size ?? 0);
    if (bavail * bsize >= needed) return;
    throw new Error(`the update needs ${formatBytes(needed)} on the card, and ${formatBytes(bavail * bsize)} is free`);
  }

  async #follow(system: SystemUpdates, installation: string): Promise<Progress> {
    for (let unknownFor = 0; unknownFor < UNKNOWN_FOR_AT_MOST_MS; unknownFor += POLL_MS) {
      const update = (await system.state().catch(ignore))?.update;
      if (update?.id === installation) {
        const progress = {
          state: update.stage,
          percent: update.percent && inTens(update.percent),
          cause: update.cause,
        };
        if (hasEnded(this.#at(progress))) return { ...progress, percent: undefined };
        this.#show(progress);
        unknownFor = 0;
      }
      await sleep(POLL_MS, undefined, { signal: this.#with.stopping });
    }
    return { state: 'failed', cause: 'the installer has no record of the bundle' };
  }

  #at({ state, percent, cause }: Progress): Outcome {
    const { id, sequence } = this.#with.ledger.entries.update as Outcome;
    return { id, sequence, state, percent, cause: cause && shortened(maskSecrets(cause)) };
  }

  #show(progress: Progress): void {
    const { ledger } = this.#with;
    const { state, percent } = ledger.entries.update as Outcome;
    const update = this.#at(progress);
    // Trouble that comes and goes is left to the status's own pace.
    if (state === update.state && percent === update.percent) ledger.entries.update = update;
    else ledger.show({ update });
  }
}
