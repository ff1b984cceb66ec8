import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import type { Logger } from 'pino';
import { deadlineIn } from '../../core/deadline.ts';
import { formatSeconds } from '../../core/display.ts';
import { describeError, OperatorError } from '../../core/errors.ts';
import { MAX_CONFIG_BYTES } from '../../core/limits.ts';
import { type Deferred, deferred, ignore, settledOrAborted } from '../../core/waiting.ts';
import { maskSecrets } from '../../platform/log.ts';
import { type ConfigControl, type ConfigTrial, ConflictError } from '../config-control.ts';
import { valueHider } from './box-values.ts';
import { type Ledger, shortened } from './ledger.ts';
import type { ConfigHeader, Order } from './orders.ts';
import { hasEnded } from './progress.ts';
import type { Outcome } from './shapes.ts';
import type { FleetConfig } from './spec.ts';

const MAX_PROBLEMS = 20;
const REPORT_AGAIN_MS = 500;
const UNDO_AGAIN_MS = 5000;

type Ending = Pick<Outcome, 'state' | 'cause' | 'problems'>;

interface Surroundings {
  config: ConfigControl;
  ledger: Ledger;
  log: Logger;
  /** Also aborted while the gateway runs on, if an edit on the box removes the fleet section. */
  stopping: AbortSignal;
  gatewayRuns(): boolean;
  /** Of the running config. */
  settings(): FleetConfig;
  /** Has the broker send the retained orders again. */
  resubscribe(): void;
  /** Resolves once the broker has acknowledged the site's status. */
  report(): Promise<void>;
  linkTrouble(): string | undefined;
}

/** These would leave the site deaf to whoever pushed, whatever the link does. */
function vet(next: FleetConfig | undefined, now: FleetConfig, key: string): void {
  let problem: string | undefined;
  if (!next) problem = 'it has no fleet section';
  else if (next.name !== now.name) problem = 'its fleet.name is not the name of this site';
  else if (!next.trusted_keys.includes(key)) problem = 'its fleet.trusted_keys lack the key that signed it';
  if (problem) throw new OperatorError(`${problem}, so it would cut the site off`);
}

/**
 * Tries a pushed config, and saves it only once it has reached the centre. The proof is the push itself: the broker
 * retains it, so a config that can still take pushes gets it again. A wrong broker or login does not.
 */
export class ConfigPushes {
  readonly #with: Surroundings;
  #trial: { header: ConfigHeader; ended: Deferred; echo?: Deferred; hideValues(text: string): string } | undefined;

  constructor(surroundings: Surroundings) {
    this.#with = surroundings;
  }

  /** Pending during a trial. A new connection carries no backlog until then, since it may lead anywhere. */
  get trialEnd(): Promise<void> | undefined {
    return this.#trial?.ended.promise;
  }

  get editedLocally(): boolean {
    const { config, ledger } = this.#with;
    const { expected } = ledger.entries;
    return !this.#trial && expected !== undefined && expected !== config.state().hash;
  }

  /** Every trusted order on the link comes here at once, new or not. */
  heard({ header }: Order<ConfigHeader>): void {
    const trial = this.#trial;
    if (trial && (header.config === trial.header.config || header.sequence > trial.header.sequence))
      trial.echo?.resolve();
  }

  /** For a push that the last run did not see to its end. */
  async resume(): Promise<void> {
    const { config, ledger } = this.#with;
    const last = ledger.entries.config;
    if (!last || hasEnded(last)) return;
    const cause = 'the gateway restarted before the config had reached the centre';
    await this.#end(
      last,
      last.config === config.state().hash ? { state: 'confirmed' } : { state: 'rolled_back', cause },
    );
  }

  /** Rejects, having done nothing, if the order cannot be recorded. */
  async carryOut(order: Order<ConfigHeader>): Promise<void> {
    const { ledger, gatewayRuns, stopping } = this.#with;
    const { id, header } = order;
    const outcome = { id, sequence: header.sequence, state: 'applying', config: header.config };
    await ledger.begin({ config: outcome });
    const ended = deferred();
    const ending = await this.#apply(order, outcome, ended).catch((error: unknown) => this.#refusal(error));
    // A stop ends the trial as a power cut would. Its config runs to the last, so the backlog must stay held.
    if (!gatewayRuns()) return;
    if (!stopping.aborted) await this.#end(outcome, ending);
    this.#trial = undefined;
    ended.resolve();
  }

  async #apply({ header, body, key }: Order<ConfigHeader>, outcome: Outcome, ended: Deferred): Promise<Ending> {
    const { config, ledger, settings, resubscribe } = this.#with;
    const { hash } = config.state();
    const handEdit = await config.handEdit();
    if (header.config === hash && !handEdit) return { state: 'confirmed' };
    this.#requireNoLocalEdit(header, hash);
    if (ledger.entries.expected === undefined) await ledger.record({ expected: hash });

    const before = settings();
    const bytes = await promisify(gunzip)(body, { maxOutputLength: MAX_CONFIG_BYTES });
    const seen = { base: hash, over: header.overwrite ? handEdit?.hash : undefined };
    this.#trial = { header, ended, hideValues: valueHider(bytes.toString(), dirname(config.state().file)) };
    const trial = await config.tryOut(bytes, seen, ({ fleet }) => vet(fleet as FleetConfig | undefined, before, key));
    this.#trial.echo = deferred();
    resubscribe();
    ledger.show({ config: { ...outcome, state: 'on_trial' } });
    try {
      // The longer of the two, or a time that is too short could never be put right by a push.
      await this.#prove(trial, this.#trial.echo.promise, Math.max(before.confirm_within, settings().confirm_within));
      await trial.keep();
      return { state: 'confirmed' };
    } catch (error) {
      await this.#undo(trial);
      return { state: 'rolled_back', cause: describeError(error) };
    }
  }

  #requireNoLocalEdit({ base, overwrite }: ConfigHeader, running: string): void {
    const { expected } = this.#with.ledger.entries;
    if (running === expected) return;
    if (expected !== undefined && !overwrite) throw new ConflictError('its config was edited on the box');
    if ((base ?? running) !== running)
      throw new ConflictError('its config was edited on the box after this push was sent');
  }

  /** Rejects with the cause unless orders come down the link, and the status goes up it, in time. */
  async #prove(trial: ConfigTrial, echo: Promise<void>, withinMs: number): Promise<void> {
    const { report, linkTrouble, stopping } = this.#with;
    const replaced = new AbortController();
    void trial.replaced.then(() => replaced.abort());
    const deadline = deadlineIn(withinMs);
    const over = AbortSignal.any([deadline, replaced.signal, stopping]);
    let reported = false;
    let cause = 'the broker did not send the push again, so it is not the centre, or the login may not read it';
    const reach = async (): Promise<void> => {
      await echo;
      cause = 'the broker did not acknowledge the status';
      while (!reported && !over.aborted) {
        reported = await report().then(
          () => true,
          () => sleep(REPORT_AGAIN_MS, false),
        );
      }
    };
    await settledOrAborted(reach(), over);
    if (replaced.signal.aborted) throw new Error('a change on the box took its place');
    if (reported) return;
    throw new Error(`it did not reach the centre within ${formatSeconds(withinMs / 1000)}: ${linkTrouble() ?? cause}`);
  }

  /** The old config's port, say, may have been taken meanwhile. */
  async #undo(trial: ConfigTrial): Promise<void> {
    const { log, gatewayRuns, stopping } = this.#with;
    while (gatewayRuns() && !stopping.aborted) {
      try {
        return await trial.undo();
      } catch (error) {
        log.error({ cause: describeError(error) }, 'cannot go back to the config before the push yet');
        await sleep(UNDO_AGAIN_MS, undefined, { signal: stopping }).catch(ignore);
      }
    }
  }

  #refusal(error: unknown): Ending {
    if (error instanceof ConflictError) return { state: 'conflict', cause: error.message };
    const all = this.#with.config.problemsOf(error);
    const [{ line, message } = { message: describeError(error) }] = all;
    if (line === undefined) return { state: 'refused', cause: message };
    const problems = all.slice(0, MAX_PROBLEMS);
    const more = all.length > 1 ? ` (and ${all.length - 1} more)` : '';
    return { state: 'refused', cause: `line ${line}: ${message}${more}`, problems };
  }

  async #end(outcome: Outcome, { state, ...ending }: Ending): Promise<void> {
    const { ledger, log } = this.#with;
    // The centre reads this, and a box's values never travel.
    const told = (text: string): string => shortened(maskSecrets(this.#trial?.hideValues(text) ?? text));
    const cause = ending.cause && told(ending.cause);
    const problems = ending.problems?.map((problem) => ({ ...problem, message: told(problem.message) }));
    const confirmed = state === 'confirmed';
    log[confirmed ? 'info' : 'warn']({ state, cause }, 'a config push has ended');
    await ledger.record({
      config: { ...outcome, state, cause, problems },
      ...(confirmed && { expected: outcome.config }),
    });
  }
}
