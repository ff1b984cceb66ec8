import { type FSWatcher, readlinkSync, statSync, watch } from 'node:fs';
import { basename, dirname, join, parse, resolve, sep } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Config } from '../config/config.ts';
import { describeError } from '../core/errors.ts';
import { ignore } from '../core/waiting.ts';

/** The kernel's own limit on links in one path. */
const MAX_LINKS = 40;
/** Whoever signals has finished writing, as a rule, and is waiting. */
const SIGNAL_SETTLE_MS = 50;
const REPORT_AGAIN_MS = 1000;

type WatchSettings = Config['config_watch'];

/** Differs whenever the file does. Only compared for equality, so a clock step means nothing to it. */
function fingerprint(file: string): string {
  try {
    const { dev, ino, size, mtimeNs, ctimeNs } = statSync(file, { bigint: true });
    return `${dev}:${ino}:${size}:${mtimeNs}:${ctimeNs}`;
  } catch {
    return 'missing';
  }
}

function linkTarget(path: string): string | undefined {
  try {
    return readlinkSync(path);
  } catch {
    return undefined;
  }
}

/** The file itself, its folder, and every link on the way to it: replacing any of these replaces the config. */
function entriesLeadingTo(file: string, linksLeft = MAX_LINKS): string[] {
  let path = parse(file).root;
  const rest = file.slice(path.length).split(sep);
  while (rest.length > 0) {
    path = join(path, rest.shift() ?? '');
    const target = linksLeft > 0 ? linkTarget(path) : undefined;
    if (target) return [path, ...entriesLeadingTo(resolve(dirname(path), target, ...rest), linksLeft - 1)];
  }
  return [dirname(file), file];
}

/** Calls back once the config file has changed and then stayed the same for a while. */
export class ConfigWatcher {
  readonly #file: string;
  readonly #log: Logger;
  readonly #onFirstSign: () => void;
  #onSettled = ignore;
  #settings: WatchSettings | undefined;
  #reported: string;
  #watchers: FSWatcher[] = [];
  #poll: NodeJS.Timeout | undefined;
  #settling: NodeJS.Timeout | undefined;

  /** Create it before the file is first read, so that no change falls between the read and the watch. */
  constructor(file: string, log: Logger, onFirstSign = ignore) {
    this.#onFirstSign = onFirstSign;
    this.#file = file;
    this.#log = log;
    this.#reported = fingerprint(file);
  }

  /** Starts, or takes new settings. It polls in either mode, since network file systems send no events. */
  follow(settings: WatchSettings, onSettled: () => void): void {
    this.#onSettled = onSettled;
    this.#settings = settings;
    clearInterval(this.#poll);
    this.#poll = setInterval(() => this.#check(), settings.poll_interval).unref();
    this.#rewatch();
    this.#check();
  }

  /** Waits out a write that is under way. The caller is about to read the file, so it needs no report. */
  async claimSettled(): Promise<void> {
    while (fingerprint(this.#file) !== this.#reported && this.#settings) {
      this.#reported = fingerprint(this.#file);
      await sleep(Math.min(this.#settings.debounce, SIGNAL_SETTLE_MS));
    }
  }

  /** Calls back in a while even if the file stays the same. */
  reportAgain(): void {
    this.#reported = '';
    this.#settle(REPORT_AGAIN_MS);
  }

  stop(): void {
    this.#settings = undefined;
    clearInterval(this.#poll);
    clearTimeout(this.#settling);
    this.#rewatch();
  }

  #check(): void {
    if (!this.#settling && fingerprint(this.#file) !== this.#reported) this.#settle();
  }

  #settle(atLeastMs = 0): void {
    if (!this.#settings) return;
    const before = fingerprint(this.#file);
    if (!this.#settling && before !== this.#reported && atLeastMs === 0) this.#onFirstSign();
    clearTimeout(this.#settling);
    this.#settling = setTimeout(
      () => {
        this.#settling = undefined;
        this.#rewatch();
        const now = fingerprint(this.#file);
        if (now !== before) return this.#settle();
        if (now === this.#reported) return;
        this.#reported = now;
        this.#onSettled();
      },
      Math.max(atLeastMs, this.#settings.debounce),
    ).unref();
  }

  #rewatch(): void {
    const old = this.#watchers;
    const entries = this.#settings?.mode === 'notify' ? entriesLeadingTo(this.#file) : [];
    this.#watchers = entries.flatMap((entry) => this.#watch(entry) ?? []);
    for (const watcher of old) watcher.close();
  }

  /** Watches the entry's folder, because a watch on the file itself ends when a rename replaces it. */
  #watch(entry: string): FSWatcher | undefined {
    const report = (error: unknown): void =>
      this.#log.debug({ entry, cause: describeError(error) }, 'cannot watch for changes; polling only');
    try {
      return watch(dirname(entry), { persistent: false }, (_event, name) => {
        if (name === null || name === basename(entry)) this.#settle();
      }).on('error', report);
    } catch (error) {
      report(error);
      return undefined;
    }
  }
}
