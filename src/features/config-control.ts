import { OperatorError } from '../core/errors.ts';

export const CONFIG_SOURCES = ['start', 'last_good', 'file', 'signal', 'api', 'rollback'] as const;

export type ConfigSource = (typeof CONFIG_SOURCES)[number];

export interface Problem {
  /** Absent when the fault has no place in the file, such as a taken port. */
  line?: number | undefined;
  column?: number | undefined;
  message: string;
}

export interface ConfigState {
  file: string;
  hash: string;
  applied_at: string;
  source: ConfigSource;
  previous_hash?: string | undefined;
  refusal?: { at: string; source: ConfigSource; error: string; problems: Problem[] } | undefined;
}

/** A secret in the text of a config. */
export interface SecretSpan {
  start: number;
  end: number;
  /** What goes back into the file. */
  source: string;
}

/** The update does not fit the running config; nothing is wrong with its content. */
export class ConflictError extends OperatorError {
  override readonly name = 'ConflictError';
}

/** How a feature reads and replaces bridge.yaml. An update is all or nothing, and rejects with an OperatorError. */
export interface ConfigControl {
  readonly running: Buffer;
  readonly previous: Buffer | undefined;
  state(): ConfigState;
  /** `base` is the hash, whole or short, of the config that the caller edited. */
  replace(bytes: Buffer, base?: string): Promise<void>;
  rollback(): Promise<void>;
  /** Rejects as an update would, short of starting anything. */
  validate(bytes: Buffer): Promise<void>;
  /** Why an update was rejected, with secrets masked. */
  problemsOf(error: unknown): Problem[];
  secretSpans(text: string): Promise<SecretSpan[]>;
}
