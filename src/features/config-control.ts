import { OperatorError } from '../core/errors.ts';
import type { HttpConfig } from '../http/config.ts';

export const CONFIG_SOURCES = [
  'start',
  'last_good',
  'file',
  'signal',
  'api',
  'rollback',
  'fleet',
  'variables',
] as const;

export type ConfigSource = (typeof CONFIG_SOURCES)[number];

export interface ShownProblem {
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
  refusal?: { at: string; source: ConfigSource; error: string; problems: ShownProblem[] } | undefined;
}

/** A secret in the text of a config. */
export interface SecretSpan {
  start: number;
  end: number;
  /** What goes back into the file. */
  source: string;
}

/** The hashes, whole or short, of what a caller was shown. An update is refused if they no longer hold. */
export interface Seen {
  /** The running config. */
  base?: string | undefined;
  /** A hand edit that the update may overwrite. Without `base`, any is overwritten. */
  over?: string | undefined;
  /** The config that a rollback goes back to. */
  to?: string | undefined;
}

/** What to add to a config. */
export interface Amendment {
  /** An entry for `flows`. */
  flow?: Record<string, unknown> | undefined;
  /** The number of a flow, from 1, whose `from` the new one gets. */
  from_as?: number | undefined;
  /** An entry for `http.cors_origins`. */
  origin?: string | undefined;
}

/** A config that runs and is not saved, so that any restart brings back the one before it. */
export interface ConfigTrial {
  /** Resolves if another update takes its place. */
  readonly replaced: Promise<void>;
  /** Saves it. Rejects if it was replaced, or cannot be saved. */
  keep(): Promise<void>;
  /** Goes back to the config before it, unless it was replaced. */
  undo(): Promise<void>;
}

/** The update does not fit the running config; nothing is wrong with its content. */
export class ConflictError extends OperatorError {
  override readonly name = 'ConflictError';
}

/** How a feature reads and replaces bridge.yaml. An update is all or nothing, and rejects with an OperatorError. */
export interface ConfigControl {
  readonly running: Buffer;
  readonly previous: Buffer | undefined;
  /** The running config's `http` section. */
  readonly http: HttpConfig;
  state(): ConfigState;
  /** What bridge.yaml holds, if that is not the running config. */
  handEdit(): Promise<{ bytes: Buffer; hash: string } | undefined>;
  /** A function is called when the update's turn has come, and `seen` is known to hold. */
  replace(bytes: Buffer | (() => Promise<Buffer>), seen?: Seen): Promise<void>;
  rollback(seen?: Seen): Promise<void>;
  /** `vet` gets the new config's feature sections, by name, and throws to refuse it. */
  tryOut(bytes: Buffer, seen: Seen, vet: (features: Record<string, unknown>) => void): Promise<ConfigTrial>;
  /** The variables that the running config uses, and the values that it treats as secrets. */
  variableUse(): { variables: ReadonlyMap<string, string | undefined>; secrets: readonly string[] };
  /** Applies the running config again with this text in place of the variables file's, and then calls `save`. */
  useVariables(text: string, save: () => Promise<void>): Promise<void>;
  /** Forgets a refusal, unless bridge.yaml still holds what was refused. */
  dismissRefusal(): Promise<void>;
  /** Rejects as an update would, short of starting anything. `variables` stands in for the variables file's text. */
  validate(bytes: Buffer, variables?: string): Promise<{ http: HttpConfig }>;
  /** Why an update was rejected, with secrets masked. */
  problemsOf(error: unknown): ShownProblem[];
  secretSpans(text: string): Promise<SecretSpan[]>;
  amend(text: string, amendment: Amendment): Promise<string>;
}
