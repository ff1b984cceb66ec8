import { describeError } from '../core/errors.ts';
import { parseVariables, VARIABLES_FILE } from '../core/variables.ts';
import { fromEnvironment } from '../platform/variables.ts';

/** The values that a config asks for by name: from the environment, or else from the box's file. */
export class VariableLookup {
  /** Every name asked for, and its value if it has one. */
  readonly used = new Map<string, string | undefined>();
  readonly #readFile: () => string;
  #kept: Map<string, string> | Error | undefined;

  /** The file is read only once it is needed, so a mistake in it cannot stop a config that has no use for it. */
  constructor(readFile: () => string) {
    this.#readFile = readFile;
  }

  /** Throws if the file would have to tell, and cannot be read whole. */
  get(name: string): string | undefined {
    this.used.set(name, undefined);
    const value = fromEnvironment(name) ?? this.#fromFile().get(name);
    this.used.set(name, value);
    return value;
  }

  #fromFile(): Map<string, string> {
    try {
      this.#kept ??= this.#parse();
    } catch (error) {
      this.#kept = new Error(`cannot read the variables: ${describeError(error)}`);
    }
    if (this.#kept instanceof Error) throw this.#kept;
    return this.#kept;
  }

  #parse(): Map<string, string> | Error {
    const { values, problems } = parseVariables(this.#readFile());
    const [first] = problems;
    return first ? new Error(`${VARIABLES_FILE}:${first.line}: ${first.message}`) : values;
  }
}
