import { createHmac, randomBytes } from 'node:crypto';
import { dirname, join } from 'node:path';
import { describeError, OperatorError } from '../../core/errors.ts';
import { SerialQueue } from '../../core/serial-queue.ts';
import {
  MAX_VARIABLES_BYTES,
  parseVariables,
  VARIABLES_FILE,
  variableProblem,
  withVariables,
} from '../../core/variables.ts';
import { HttpError } from '../../http/endpoint.ts';
import { stageFile } from '../../platform/files.ts';
import { maskSecrets } from '../../platform/log.ts';
import { fromEnvironment, readVariablesFile } from '../../platform/variables.ts';
import { type ConfigControl, ConflictError } from '../config-control.ts';
import { cutOffs, type Visitor } from '../cut-offs.ts';
import type { Variable, VariablesReply } from './schemas.ts';

const UNSET = 'unset';

function refusalFor(error: unknown): unknown {
  if (!(error instanceof OperatorError)) return error;
  return new HttpError(error instanceof ConflictError ? 409 : 422, maskSecrets(error.message));
}

export class BoxVariables {
  readonly #config: ConfigControl;
  readonly #directory: string;
  readonly #changes = new SerialQueue();
  /** A plain hash of a weak password could be guessed. */
  readonly #versionKey = randomBytes(16);

  constructor(config: ConfigControl) {
    this.#config = config;
    this.#directory = dirname(config.state().file);
  }

  get #file(): string {
    return join(this.#directory, VARIABLES_FILE);
  }

  list(): VariablesReply {
    const { values, problems } = parseVariables(this.#read());
    const { variables: used, secrets } = this.#config.variableUse();
    const isSecret = (value: string): boolean =>
      secrets.some((secret) => secret !== '' && (value.includes(secret) || secret.includes(value)));
    const describe = (name: string): Variable => {
      const source = fromEnvironment(name) !== undefined ? 'environment' : values.has(name) ? 'file' : 'default';
      // The value in use, since nothing is known of one that has been typed into the file since.
      const value = used.get(name);
      const version = this.#versionOf(name, values);
      return { name, source, used: used.has(name), value: value && isSecret(value) ? undefined : value, version };
    };
    const names = [...new Set([...used.keys(), ...values.keys()])].sort();
    return { file: this.#file, variables: names.map(describe), problems };
  }

  /** Undefined removes it. `seen` is the version that the caller was shown. */
  set(name: string, value: string | undefined, seen: string | undefined): Promise<VariablesReply> {
    return this.#changes.run(async () => {
      const before = this.#read();
      const text = this.#changed(before, name, value);
      if (seen !== undefined && seen !== this.#versionOf(name, parseVariables(before).values)) {
        const cause = seen === UNSET ? 'is already set' : 'may have changed meanwhile';
        throw new HttpError(409, `${name} ${cause}. Nothing was changed: look at it again`);
      }
      await this.#apply(text);
      return this.list();
    });
  }

  /** The ways in which `set` would cut this visitor off from the console. */
  async warnings(name: string, value: string | undefined, visitor: Visitor): Promise<string[]> {
    const text = this.#changed(this.#read(), name, value);
    try {
      const { http } = await this.#config.validate(this.#config.running, text);
      return cutOffs(this.#config.http, http, visitor);
    } catch (error) {
      throw refusalFor(error);
    }
  }

  #versionOf(name: string, values: ReadonlyMap<string, string>): string {
    if (!values.has(name)) return UNSET;
    return createHmac('sha256', this.#versionKey)
      .update(`${name}=${values.get(name)}`)
      .digest('hex')
      .slice(0, 16);
  }

  #changed(before: string, name: string, value: string | undefined): string {
    const problem = variableProblem(name, value);
    if (problem) throw new HttpError(400, problem);
    if (value !== undefined && fromEnvironment(name) !== undefined)
      throw new HttpError(409, `${name} is set in the gateway's environment, which comes first; change it there`);
    const text = withVariables(before, { [name]: value });
    if (Buffer.byteLength(text) > MAX_VARIABLES_BYTES)
      throw new HttpError(413, `all the variables together have at most ${MAX_VARIABLES_BYTES} bytes`);
    return text;
  }

  async #apply(text: string): Promise<void> {
    const staged = await stageFile(this.#file, text).catch((error: unknown) => {
      throw new HttpError(507, `cannot write ${this.#file}: ${describeError(error)}`);
    });
    try {
      await this.#config.useVariables(text, staged.commit);
    } catch (error) {
      await staged.abort();
      throw refusalFor(error);
    }
  }

  #read(): string {
    try {
      return readVariablesFile(this.#directory);
    } catch (error) {
      throw new HttpError(503, `cannot read the variables: ${describeError(error)}`);
    }
  }
}
