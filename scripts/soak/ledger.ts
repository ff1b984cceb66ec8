export interface Reading {
  source: string;
  n: number;
}

const keyOf = ({ source, n }: Reading): string => `${source}#${n}`;

/** What was acknowledged to each source, against what each destination has seen. */
export class Ledger {
  readonly acknowledged: Reading[] = [];
  readonly #destinations = new Map<string, { sources: readonly string[]; seen: Set<string>; repeats: number }>();

  /** Declares a destination that must get everything from these sources. Returns how it reports a reading. */
  destination(name: string, sources: readonly string[]): (reading: Reading) => void {
    const account = { sources, seen: new Set<string>(), repeats: 0 };
    this.#destinations.set(name, account);
    return (reading) => {
      if (account.seen.has(keyOf(reading))) account.repeats++;
      account.seen.add(keyOf(reading));
    };
  }

  balance(): { destination: string; owed: number; repeats: number; missing: string[] }[] {
    return [...this.#destinations].map(([destination, { sources, seen, repeats }]) => {
      const owed = this.acknowledged.filter(({ source }) => sources.includes(source)).map(keyOf);
      return { destination, owed: owed.length, repeats, missing: owed.filter((key) => !seen.has(key)) };
    });
  }
}
