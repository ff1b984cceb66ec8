import type { Logger } from 'pino';
import type { HealthCause } from '../../core/contracts.ts';
import { describeError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import type { Counter, Metrics } from '../../core/metrics.ts';
import { SerialQueue } from '../../core/serial-queue.ts';
import { ignore, settledOrAborted } from '../../core/waiting.ts';
import { onWallClockChange } from '../../core/wall-clock.ts';
import { HttpError } from '../../http/endpoint.ts';
import type { Archive } from './archive.ts';
import { moveMistimed } from './clock-moves.ts';
import { fileBytes } from './file.ts';
import { Inbox } from './inbox.ts';
import { openArchive } from './opening.ts';
import { type Losses, Recorder } from './recorder.ts';
import { Retention } from './retention.ts';
import type { HistoryConfig } from './spec.ts';
import { removeSpent } from './spent.ts';

/** With the time that a slow card takes to flush, a power cut then costs less than 10 s. */
const FLUSH_EVERY_MS = 8000;
const AGE_EVERY_MS = 3_600_000;

interface Running {
  archive: Archive;
  recorder: Recorder;
  retention: Retention;
}

/** History from start to stop. It opens in the background, so that neither its size nor its health can delay a start. */
export class History {
  readonly #path: string;
  readonly #log: Logger;
  readonly #recorded: Counter;
  readonly #losses: Losses;
  readonly #chores = new SerialQueue();
  readonly #inbox = new Inbox();
  readonly #timer: NodeJS.Timeout;
  readonly #stopWatchingClock: () => void;
  #config: HistoryConfig;
  #running: Running | undefined;
  #opening: Promise<void> | undefined;
  #openFailure: string | undefined;
  #agedAt = 0;
  /** A chore has failed, or has not run since the start. */
  #choresDue = true;

  constructor(path: string, config: HistoryConfig, log: Logger, metrics: Metrics) {
    this.#path = path;
    this.#config = config;
    this.#log = log;
    const dropped = (cause: string): Counter =>
      metrics.counter('history_dropped_total', 'Readings that history did not keep.', { cause });
    this.#recorded = metrics.counter('history_readings_total', 'Readings taken into history.');
    this.#losses = { overLimit: dropped('series_limit'), unstored: dropped('not_stored') };
    metrics.gauge('history_series', 'Series in history.', () => this.#running?.archive.catalog.byId.size ?? 0);
    metrics.gauge(
      'history_waiting_bytes',
      'Readings in memory that the next checkpoint packs.',
      () => this.#running?.archive.catalog.pending.usedBytes ?? 0,
    );
    metrics.gauge('history_bytes', 'The size of history.mdb.', () => fileBytes(path));
    this.#timer = setInterval(() => this.#tick(), FLUSH_EVERY_MS).unref();
    this.#stopWatchingClock = onWallClockChange(({ by }) => by !== 0 && setImmediate(() => this.tidy()));
    this.#open();
  }

  configure(config: HistoryConfig): void {
    const changed = config.keep !== this.#config.keep || config.max_size !== this.#config.max_size;
    this.#config = config;
    if (!this.#running) return;
    this.#inbox.empty();
    this.#running.recorder.setTopics(config.topics);
    this.#running.retention.limits = config;
    if (changed) void this.tidy();
  }

  take(message: Message): void {
    if (!this.#inbox.add(message)) this.#losses.unstored.value++;
  }

  /** Waits for the file to open. Every message that has come by then is in it. */
  async ready(): Promise<Running> {
    await this.#opening;
    this.#inbox.empty();
    if (this.#running) return this.#running;
    throw new HttpError(503, `history is not available: ${this.#openFailure ?? 'it has stopped'}`);
  }

  /** Stores all that waits, corrects times, and applies the limits. Resolves to whether all of that was done. */
  tidy(): Promise<boolean> {
    this.#agedAt = performance.now();
    return this.#chore(async ({ archive, retention }) => {
      this.#inbox.empty();
      if (!(await archive.checkpoint(true))) throw new Error(archive.failure);
      await moveMistimed(archive);
      await retention.enforceAge();
      await retention.enforceSize();
      this.#choresDue = false;
    });
  }

  *health(): Generator<HealthCause> {
    this.#inbox.empty();
    const { archive, recorder } = this.#running ?? {};
    if (this.#openFailure) yield { code: 'history_unavailable', message: `history is not kept: ${this.#openFailure}` };
    if (archive?.failure) {
      const fate = this.#losses.unstored.value > 0 ? 'new readings are lost' : 'readings wait in memory';
      yield { code: 'history_not_stored', message: `history cannot be written (${archive.failure}), so ${fate}` };
    }
    if (recorder?.refusal) {
      const advice = 'delete old series with `edgebridge history delete`, or narrow history.topics';
      yield {
        code: 'history_series_limit',
        message: `history keeps no new series, since ${recorder.refusal}; ${advice}`,
      };
    }
    if (archive?.meta.repair) {
      const message = `history was damaged and has been repaired (${archive.meta.repair}); a restart clears this`;
      yield { code: 'history_damaged', message };
    } else if (archive?.file.damaged.size) {
      yield {
        code: 'history_damaged',
        message: `${archive.file.damaged.size} damaged pages of history are passed over`,
      };
    }
  }

  /** The journal comes first. If the deadline cuts the checkpoint short, the next start finishes it. */
  async stop(deadline: AbortSignal): Promise<void> {
    clearInterval(this.#timer);
    this.#stopWatchingClock();
    await this.#opening;
    const archive = this.#running?.archive;
    this.#inbox.empty();
    this.#running = undefined;
    if (!archive) return;
    await archive.flush();
    await archive.saveMeta({ openIn: undefined }).catch(ignore);
    await settledOrAborted(archive.checkpoint(true), deadline);
    archive.abandoned = true;
    await this.#chores.idle();
    await archive.close();
  }

  #open(): void {
    this.#opening ??= openArchive(this.#path, this.#log)
      .then((archive) => this.#begin(archive))
      .catch((error: unknown) => {
        const cause = describeError(error);
        if (cause !== this.#openFailure) this.#log.error({ cause }, 'history cannot be opened');
        this.#openFailure = cause;
        this.#opening = undefined;
      });
  }

  #begin(archive: Archive): void {
    const recorder = new Recorder(archive, this.#recorded, this.#losses);
    const retention = new Retention(archive, this.#config);
    archive.onGrowth = () => retention.enforceSize();
    recorder.setTopics(this.#config.topics);
    this.#running = { archive, recorder, retention };
    this.#openFailure = undefined;
    this.#inbox.recorder = recorder;
    this.#inbox.empty();
    void this.tidy();
  }

  #tick(): void {
    if (!this.#running) {
      this.#open();
      return;
    }
    this.#inbox.empty();
    void this.#running.archive.flush();
    if (this.#running.recorder.refusal && this.#running.archive.catalog.full) void this.#makeRoom();
    if (performance.now() - this.#agedAt < AGE_EVERY_MS) return;
    this.#agedAt = performance.now();
    if (this.#choresDue) void this.tidy();
    else void this.#chore(({ retention }) => retention.enforceAge());
  }

  #makeRoom(): Promise<boolean> {
    return this.#chore(async ({ archive }) => {
      if (!archive.catalog.full || archive.failure !== undefined) return;
      const removed = await removeSpent(archive, this.#config.keep);
      this.#losses.overLimit.value += removed.readings;
      if (removed.series > 0) this.#log.warn(removed, 'history had no room for new series, and removed spent ones');
    });
  }

  #chore(work: (running: Running) => Promise<void>): Promise<boolean> {
    return this.#chores.run(async () => {
      try {
        if (this.#running) await work(this.#running);
        return true;
      } catch (error) {
        this.#log.warn({ cause: describeError(error) }, 'history could not be tidied, and will be later');
        this.#choresDue = true;
        return false;
      }
    });
  }
}
