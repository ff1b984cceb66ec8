import { createHmac, randomBytes } from 'node:crypto';
import { OperatorError } from '../../core/errors.ts';
import type { SecretSpan as Span } from '../config-control.ts';

const PLACEHOLDER = /(["']?)(__secret_[0-9a-f]{12}__)\1/g;

type FindSpans = (text: string) => Span[] | Promise<Span[]>;

/**
 * Swaps the secrets in a config's text for placeholders, and back. A placeholder stands for a value and not for a
 * place, so it survives moving, renaming and copying; it is keyed afresh in each run, so it gives nothing away.
 */
export class SecretMask {
  readonly #key = randomBytes(16);
  readonly #findSpans: FindSpans;
  /** An editor asks about the same two configs again and again. */
  readonly #found = new WeakMap<Buffer, Span[]>();

  constructor(findSpans: FindSpans) {
    this.#findSpans = findSpans;
  }

  async hide(config: Buffer): Promise<string> {
    const text = config.toString();
    let result = '';
    let position = 0;
    for (const { start, end, source } of await this.#spans(config)) {
      result += text.slice(position, start) + this.#placeholder(source);
      position = end;
    }
    return result + text.slice(position);
  }

  /** `originals` are the configs that the placeholders may have come from. */
  async restore(edited: string, originals: readonly Buffer[]): Promise<string> {
    const spans = (await Promise.all(originals.map((config) => this.#spans(config)))).flat();
    const sources = new Map(spans.map(({ source }) => [this.#placeholder(source), source]));
    return edited.replace(PLACEHOLDER, (_match, quote: string, placeholder: string) => {
      const source = sources.get(placeholder);
      if (source !== undefined) return /^["']/.test(source) ? source : quote + source + quote;
      throw new OperatorError(
        `${placeholder} stands for no secret of this run; fetch the config again, or type the value`,
      );
    });
  }

  #placeholder(source: string): string {
    return `__secret_${createHmac('sha256', this.#key).update(source).digest('hex').slice(0, 12)}__`;
  }

  async #spans(config: Buffer): Promise<Span[]> {
    const spans = this.#found.get(config) ?? (await this.#findSpans(config.toString()));
    this.#found.set(config, spans);
    return spans;
  }
}
