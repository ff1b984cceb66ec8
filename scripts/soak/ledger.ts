export interface Reading {
  source: string;
  n: number;
}

interface Account {
  readonly destination: string;
  readonly sources: readonly string[];
  readonly seen: Set<string>;
  readonly missing: Set<string>;
  owed: number;
  repeats: number;
}

const keyOf = ({ source, n }: Reading): string => `${source}#${n}`;

/** What was acknowledged to each source, against what each destination has seen. */
export class Ledger {
  readonly accounts: Account[] = [];
  acknowledged = 0;

  acknowledge(reading: Reading): void {
    const key = keyOf(reading);
    this.acknowledged++;
    for (const account of this.accounts) {
      if (!account.sources.includes(reading.source)) continue;
      account.owed++;
      if (!account.seen.has(key)) account.missing.add(key);
    }
  }

  /** Declares a destination that must get everything from these sources. Returns how it reports a reading. */
  destination(destination: string, sources: readonly string[]): (reading: Reading) => void {
    const account: Account = { destination, sources, seen: new Set(), missing: new Set(), owed: 0, repeats: 0 };
    this.accounts.push(account);
    return (reading) => {
      const key = keyOf(reading);
      if (account.seen.has(key)) account.repeats++;
      account.seen.add(key);
      account.missing.delete(key);
    };
  }
}
