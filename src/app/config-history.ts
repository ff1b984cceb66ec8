import { createHash } from 'node:crypto';
import { basename, join } from 'node:path';
import { replaceFile, tryReadFile } from '../platform/files.ts';

export function hashConfig(bytes: Buffer): string {
  return createHash('sha256').update(bytes).digest('hex');
}

export function shortHash(hash: string): string {
  return hash.slice(0, 12);
}

/** Named after the config file, so that two files tried on one state folder never stand in for each other. */
export function historyPath(stateDir: string, configFile: string, version: 'good' | 'previous'): string {
  return join(stateDir, `${basename(configFile)}.${version}`);
}

/** The last two configs that ran, kept byte for byte in the state folder. */
export class ConfigHistory {
  good: Buffer | undefined;
  previous: Buffer | undefined;
  #saved = true;
  readonly #goodPath: string;
  readonly #previousPath: string;

  private constructor(stateDir: string, configFile: string) {
    this.#goodPath = historyPath(stateDir, configFile, 'good');
    this.#previousPath = historyPath(stateDir, configFile, 'previous');
  }

  static async open(stateDir: string, configFile: string): Promise<ConfigHistory> {
    const history = new ConfigHistory(stateDir, configFile);
    history.good = await tryReadFile(history.#goodPath);
    history.previous = await tryReadFile(history.#previousPath);
    return history;
  }

  record(bytes: Buffer): void {
    if (this.good?.equals(bytes)) return;
    this.previous = this.good;
    this.good = bytes;
    this.#saved = false;
  }

  async save(): Promise<void> {
    if (this.#saved || !this.good) return;
    if (this.previous) await replaceFile(this.#previousPath, this.previous);
    await replaceFile(this.#goodPath, this.good);
    this.#saved = true;
  }
}
