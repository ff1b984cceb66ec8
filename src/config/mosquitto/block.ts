import { ConfigError } from '../problems.ts';

/** One setting of mosquitto.conf. Its value may be a password, so messages name only the key. */
export interface Line {
  readonly file: string;
  readonly number: number;
  readonly key: string;
  readonly value: string;
  carried?: boolean;
  /** Why it is left behind or, if it is carried, what differs. */
  note?: string;
}

export function refuse({ file, number, key }: Line, message: string): never {
  throw new ConfigError([{ file, line: number, column: 1, message: `${key}: ${message}` }]);
}

export function leave(line: Line, reason: string): undefined {
  line.carried = false;
  line.note = reason;
}

export const wordsOf = (line: Line | undefined): string[] => line?.value.split(/\s+/) ?? [];

/** The global settings, or those of one listener or bridge. Reading a setting with `take` counts it as carried over. */
export class Block {
  readonly lines: Line[] = [];

  /** As in Mosquitto, the last one counts. */
  find(key: string): Line | undefined {
    return this.lines.findLast((line) => line.key === key);
  }

  isOn(key: string): boolean | undefined {
    const line = this.find(key);
    if (!line) return undefined;
    const [word = ''] = wordsOf(line);
    if (!/^(true|false|1|0)$/i.test(word)) refuse(line, 'expected true or false');
    return /^(true|1)$/i.test(word);
  }

  take(key: string): Line | undefined {
    const last = this.find(key);
    for (const line of this.lines) if (line.key === key && line !== last) leave(line, 'a later line replaces it');
    if (last) last.carried = true;
    return last;
  }

  takeFlag(key: string): boolean | undefined {
    this.take(key);
    return this.isOn(key);
  }

  /** Undefined for 0 and -1, which mean no limit. */
  takeLimit(key: string): number | undefined {
    const line = this.take(key);
    const [word = ''] = wordsOf(line);
    if (line && !/^-?\d+$/.test(word)) refuse(line, 'expected a whole number');
    if (line && Number(word) <= 0) leave(line, "the gateway's default applies");
    return Number(word) > 0 ? Number(word) : undefined;
  }

  /** `cause` is the line that cannot be carried over, and takes the rest with it. */
  leaveAll(cause: Line, reason: string): undefined {
    for (const line of this.lines) leave(line, `it goes with ${cause.key} on line ${cause.number}`);
    leave(cause, reason);
  }
}
