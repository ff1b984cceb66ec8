const LINES_KEPT = 200;
const MAX_TEXT_BYTES = 2048;

export interface LogLine {
  /** Counts the lines of this run. */
  number: number;
  time: string;
  level: string;
  message: string;
  /** The line's other fields, as `name=value`. */
  details: string;
}

/** A copy, since a slice would keep the whole of a long line in memory. */
const shortened = (text: string): string => Buffer.from(text).toString('utf8', 0, MAX_TEXT_BYTES);

/** The latest lines of the log, in memory. Warnings are kept apart, so that chatter does not push them out. */
export class RecentLog {
  readonly #ordinary: LogLine[] = [];
  readonly #warnings: LogLine[] = [];
  #count = 0;

  /** `line` is pino's JSON. */
  add(line: string, mask: (text: string) => string): void {
    const { time, level, msg = '', ...fields } = JSON.parse(line);
    const details = Object.entries(fields).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
    const kept = ['warn', 'error', 'fatal'].includes(level) ? this.#warnings : this.#ordinary;
    const [message = '', rest = ''] = [String(msg), details.join(' ')].map((text) => shortened(mask(text)));
    if (kept.push({ number: ++this.#count, time, level, message, details: rest }) > LINES_KEPT) kept.shift();
  }

  /** Oldest first. */
  lines(): LogLine[] {
    return [...this.#ordinary, ...this.#warnings].sort((a, b) => a.number - b.number);
  }
}
