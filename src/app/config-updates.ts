import type { Logger } from 'pino';
import type { Config } from '../config/config.ts';
import { ConfigError } from '../config/problems.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { SerialQueue } from '../core/serial-queue.ts';
import { type Deferred, deferred, ignore } from '../core/waiting.ts';
import {
  type Amendment,
  type ConfigControl,
  type ConfigSource,
  type ConfigState,
  type ConfigTrial,
  ConflictError,
  type SecretSpan,
  type Seen,
  type ShownProblem,
} from '../features/config-control.ts';
import type { HttpConfig } from '../http/config.ts';
import { maskSecrets } from '../platform/log.ts';
import { type Candidate, type ConfigFile, UnfinishedError } from './config-file.ts';
import { type ConfigHistory, hashConfig, shortHash } from './config-history.ts';

const SAVE_RETRY_MS = 60_000;

function problemsOf(error: unknown): ShownProblem[] {
  const problems: readonly ShownProblem[] =
    error instanceof ConfigError ? error.problems : [{ message: describeError(error) }];
  return problems.map(({ line, column, message }) => ({ line, column, message: maskSecrets(message) }));
}

const isSent = (source: ConfigSource): boolean => source === 'api' || source === 'rollback';
const names = (seen: string | undefined, hash: string): boolean => seen === hash || seen === shortHash(hash);

interface Dependencies {
  file: ConfigFile;
  history: ConfigHistory;
  log: Logger;
  /** All or nothing. */
  activate(config: Config): Promise<void>;
  /** After every update, taken or refused. */
  onOutcome(): void;
  /** The file is to be tried again, changed or not. */
  onUnfinished(): void;
}

/** The one path by which a config takes effect, wherever it came from. Updates run one at a time. */
export class ConfigUpdates implements ConfigControl {
  readonly problemsOf = problemsOf;
  readonly #with: Dependencies;
  #running!: Candidate & { hash: string; at: string; source: ConfigSource };
  /** Set while the running config is on trial. `saved` is the one that bridge.yaml still holds. */
  #trial: { saved: Candidate; replaced: Deferred } | undefined;
  /** Apart, so that a refused request does not hide a refused file. */
  #refusals: { sent?: ConfigState['refusal']; file?: ConfigState['refusal'] } = {};
  readonly #queue = new SerialQueue();
  #saveRetry: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(dependencies: Dependencies) {
    this.#with = dependencies;
  }

  secretSpans(text: string): Promise<SecretSpan[]> {
    return this.#with.file.reader.run('secretSpans', text);
  }

  amend(text: string, amendment: Amendment): Promise<string> {
    return this.#with.file.reader.run('amend', text, amendment);
  }

  get http(): HttpConfig {
    return this.#running.config.http;
  }

  get #refusal(): ConfigState['refusal'] {
    return this.#refusals.sent ?? this.#refusals.file;
  }

  async handEdit(): Promise<{ bytes: Buffer; hash: string } | undefined> {
    const bytes = await this.#with.file.read().catch(() => undefined);
    return bytes && !bytes.equals(this.#saved) ? { bytes, hash: hashConfig(bytes) } : undefined;
  }

  get running(): Buffer {
    return this.#running.bytes;
  }

  get #saved(): Buffer {
    return this.#trial?.saved.bytes ?? this.running;
  }

  get previous(): Buffer | undefined {
    return this.#trial?.saved.bytes ?? this.#with.history.previous;
  }

  state(): ConfigState {
    const { hash, at, source } = this.#running;
    const previous_hash = this.previous && hashConfig(this.previous);
    return { file: this.#with.file.path, hash, applied_at: at, source, previous_hash, refusal: this.#refusal };
  }

  /** Starts the candidate or, failing that, the last good config. `refused` is why the candidate is already that one. */
  start(candidate: Candidate, refused: unknown): Promise<void> {
    return this.#serially(async () => {
      const { file, history } = this.#with;
      let cause = refused;
      try {
        await this.#activate(candidate, cause ? 'last_good' : 'start');
      } catch (error) {
        if (!history.good || history.good.equals(candidate.bytes)) throw error;
        cause = error;
        await file
          .parse(history.good)
          .then((lastGood) => this.#activate(lastGood, 'last_good'))
          .catch(() => Promise.reject(error));
      }
      if (cause) this.#refuse(cause, 'start');
      await this.#saveHistory();
    });
  }

  /** Never rejects. A signal applies even an unchanged file, since a secret or certificate that it names may be new. */
  reloadFile(source: 'file' | 'signal'): Promise<void> {
    const { file } = this.#with;
    return this.#update(source, async () => {
      const bytes = await file.read();
      // The watcher also reports the gateway's own save, which must not wipe out the refusal of a later request.
      if (source === 'file' && !this.#refusals.file && bytes.equals(this.#saved)) return false;
      await this.#activate(await file.parseFound(bytes, this.#saved), source);
      return true;
    }).catch(ignore);
  }

  replace(bytes: Buffer | (() => Promise<Buffer>), seen: Seen = {}): Promise<void> {
    return this.#update('api', async () => {
      await this.#requireUnchanged(seen);
      return this.#applyAndSave(typeof bytes === 'function' ? await bytes() : bytes, 'api');
    });
  }

  rollback(seen: Seen = {}): Promise<void> {
    return this.#update('rollback', async () => {
      await this.#requireUnchanged(seen);
      if (!this.previous) throw new ConflictError('there is no earlier config to go back to');
      if (seen.to !== undefined && !names(seen.to, hashConfig(this.previous)))
        throw new ConflictError('the config has changed meanwhile, so a rollback would now go back to another');
      return this.#applyAndSave(this.previous, 'rollback');
    });
  }

  async tryOut(bytes: Buffer, seen: Seen, vet: (features: Config['features']) => void): Promise<ConfigTrial> {
    const { file, history } = this.#with;
    const replaced = deferred();
    let saved: Candidate;
    await this.#update('fleet', async () => {
      await this.#requireUnchanged(seen);
      const candidate = await file.parse(bytes);
      vet(candidate.config.features);
      saved = this.#running;
      await this.#run(candidate, 'fleet');
      this.#trial = { saved, replaced };
      return true;
    });
    const isOnTrial = (): boolean => this.#trial?.replaced === replaced;
    const keep = async (): Promise<void> => {
      if (!isOnTrial()) throw new ConflictError('a change on the box took its place');
      const edit = await this.handEdit();
      if (edit && !names(seen.over, edit.hash)) throw new ConflictError('bridge.yaml was edited on the box meanwhile');
      await (await file.stage(bytes))?.commit();
      this.#trial = undefined;
      history.record(bytes);
      await this.#saveHistory();
    };
    const undo = async (): Promise<boolean> => {
      if (!isOnTrial()) return false;
      await this.#activate(saved, 'rollback');
      return true;
    };
    return { replaced: replaced.promise, keep: () => this.#serially(keep), undo: () => this.#update('fleet', undo) };
  }

  variableUse(): Pick<Config, 'variables' | 'secrets'> {
    return this.#running.config;
  }

  async useVariables(text: string, save: () => Promise<void>): Promise<void> {
    await this.#update('variables', async () => {
      if (this.#trial) throw new ConflictError('a pushed config is on trial; try again once that has ended');
      await this.#activate(await this.#with.file.parse(this.running, text), 'variables');
      await save();
      return true;
    });
    // bridge.yaml may have been refused for want of this very variable.
    await this.reloadFile('file');
  }

  dismissRefusal(): Promise<void> {
    return this.#serially(async () => {
      const onDisk = await this.#with.file.read().catch(() => undefined);
      this.#refusals = onDisk?.equals(this.#saved) ? {} : { file: this.#refusals.file };
      this.#with.onOutcome();
    });
  }

  async validate(bytes: Buffer, variables?: string): Promise<Config> {
    return (await this.#with.file.parse(bytes, variables)).config;
  }

  /** Waits for the update in progress, and takes no more. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#queue.idle();
    clearTimeout(this.#saveRetry);
  }

  async #requireUnchanged({ base, over }: Seen): Promise<void> {
    if (base === undefined) return;
    const { hash } = this.#running;
    if (!names(base, hash))
      throw new ConflictError(`the config has changed meanwhile: ${shortHash(hash)} is running now`);
    const edit = await this.handEdit();
    if (edit && !names(over, edit.hash))
      throw new ConflictError(`this would overwrite an edit of ${this.#with.file.path} that has not been applied`);
  }

  #serially(work: () => Promise<void>): Promise<void> {
    return this.#queue.run(() => {
      if (this.#closed) throw new ConflictError('the gateway is stopping');
      return work();
    });
  }

  /** `attempt` resolves to whether it applied anything. */
  #update(source: ConfigSource, attempt: () => Promise<boolean>): Promise<void> {
    return this.#serially(async () => {
      const started = performance.now();
      try {
        if (!(await attempt())) return;
      } catch (error) {
        // Nothing is wrong with a box that has refused a push or a variable, and whoever sent it is told.
        if (!(error instanceof ConflictError) && source !== 'fleet' && source !== 'variables')
          this.#refuse(error, source);
        throw error;
      }
      const ms = Math.round(performance.now() - started);
      await this.#saveHistory();
      this.#with.log.info({ hash: shortHash(this.#running.hash), source, ms }, 'config applied');
      this.#with.onOutcome();
    });
  }

  /** The file is staged first: a config that ran but was not saved would undo itself at the next restart. */
  async #applyAndSave(bytes: Buffer, source: ConfigSource): Promise<true> {
    const { file } = this.#with;
    const candidate = await file.parse(bytes);
    const staged = await file.stage(bytes);
    try {
      await this.#activate(candidate, source);
    } catch (error) {
      await staged?.abort();
      throw error;
    }
    await staged?.commit().catch((error: unknown) => {
      const cause = describeError(error);
      throw new OperatorError(`the new config runs only until a restart: cannot replace ${file.path}: ${cause}`);
    });
    return true;
  }

  async #activate(candidate: Candidate, source: ConfigSource): Promise<void> {
    await this.#run(candidate, source);
    this.#with.history.record(candidate.bytes);
  }

  async #run({ bytes, config }: Candidate, source: ConfigSource): Promise<void> {
    await this.#with.activate(config);
    this.#running = { bytes, config, hash: hashConfig(bytes), at: new Date().toISOString(), source };
    this.#refusals = {};
    this.#trial?.replaced.resolve();
    this.#trial = undefined;
  }

  #refuse(error: unknown, source: ConfigSource): void {
    const text = maskSecrets(describeError(error));
    if (error instanceof UnfinishedError) {
      this.#with.onUnfinished();
      if (this.#refusal?.error === text) return;
    }
    // The loader names bridge.yaml, which is not where these lines are.
    const foreign = error instanceof ConfigError && isSent(source);
    const cause = foreign ? text.replaceAll(`${this.#with.file.path}:`, `(${source}):`) : text;
    const refusal = { at: new Date().toISOString(), source, error: cause, problems: problemsOf(error) };
    this.#refusals = isSent(source) ? { ...this.#refusals, sent: refusal } : { file: refusal };
    this.#with.log.error({ cause, source, running: shortHash(this.#running.hash) }, 'config refused');
    this.#with.onOutcome();
  }

  /** Keeps trying on a full disk, where a stale last good config would otherwise wait for the next bad file. */
  async #saveHistory(retrying = false): Promise<void> {
    clearTimeout(this.#saveRetry);
    try {
      await this.#with.history.save();
    } catch (error) {
      if (!retrying) this.#with.log.warn({ cause: describeError(error) }, 'cannot save the last good config');
      const retry = (): unknown => this.#serially(() => this.#saveHistory(true)).catch(ignore);
      this.#saveRetry = setTimeout(retry, SAVE_RETRY_MS).unref();
    }
  }
}
