import type { Config } from '../config/config.ts';
import { readConfigFile } from '../config/read-file.ts';
import { ReaderProcess } from '../config/reader-process.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { type StagedFile, stageFile, tryReadFile } from '../platform/files.ts';
import { isOpenForWriting } from '../platform/open-writers.ts';
import type { Location } from './locations.ts';

export interface Candidate {
  readonly bytes: Buffer;
  readonly config: Config;
}

/** Somebody is still writing the file. It may be whole once they close it, with no further change to show for it. */
export class UnfinishedError extends OperatorError {
  override readonly name = 'UnfinishedError';
}

const BLANK_OR_COMMENT = /^\s*(#|$)/;

/** Whether the file is the start of the running one and lacks something that matters, as a copy cut short would. */
export function isCutShort(bytes: Buffer, running: Buffer): boolean {
  if (bytes.length >= running.length || !running.subarray(0, bytes.length).equals(bytes)) return false;
  const cutLineStart = bytes.lastIndexOf('\n') + 1;
  const [restOfLine = '', ...laterLines] = running.toString('utf8', bytes.length).split('\n');
  const lineLostNothing = /^(\s+#|\s*$)/.test(restOfLine);
  const lineIsComment = BLANK_OR_COMMENT.test(bytes.toString('utf8', cutLineStart) + restOfLine);
  return !((lineLostNothing || lineIsComment) && laterLines.every((line) => BLANK_OR_COMMENT.test(line)));
}

/** bridge.yaml, as `run` reads and replaces it. */
export class ConfigFile {
  readonly path: string;
  readonly reader = new ReaderProcess();
  readonly #overrides: { stateDir?: string | undefined; listen?: string | undefined };

  constructor({ configFile, fixedStateDir }: Location, listen?: string) {
    this.path = configFile;
    this.#overrides = { stateDir: fixedStateDir, listen };
  }

  read(): Promise<Buffer> {
    return readConfigFile(this.path);
  }

  /** `variables` stands in for the text of the box's variables file. */
  async parse(bytes: Buffer, variables?: string): Promise<Candidate> {
    const config = await this.reader.run('loadConfig', bytes, {
      file: this.path,
      secrets: 'read',
      variables,
      overrides: this.#overrides,
    });
    return { bytes, config };
  }

  /** For content that turned up in the file, with nobody to vouch that it is whole. */
  async parseFound(bytes: Buffer, running: Buffer | undefined): Promise<Candidate> {
    // The second read catches a writer who finished after the first.
    if (!running?.equals(bytes) && ((await isOpenForWriting(this.path)) || !bytes.equals(await this.read()))) {
      throw new UnfinishedError(`${this.path} is still being written; it is applied once its writer closes it`);
    }
    const candidate = await this.parse(bytes);
    if (!running || !isCutShort(bytes, running)) return candidate;
    throw new OperatorError(
      `${this.path} is the running config with its end missing, as if half copied; ` +
        `if you meant that, run \`edgebridge apply ${this.path}\``,
      { exitCode: 2 },
    );
  }

  /** Undefined if the file already has this content. */
  async stage(bytes: Buffer): Promise<StagedFile | undefined> {
    if ((await tryReadFile(this.path))?.equals(bytes)) return undefined;
    try {
      return await stageFile(this.path, bytes);
    } catch (error) {
      throw new OperatorError(`cannot replace ${this.path}: ${describeError(error)}`);
    }
  }
}
