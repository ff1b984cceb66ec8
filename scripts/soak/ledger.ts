export interface Reading {
  source: string;
  n: number;
}

/** On the clock of `performance.now`. */
export interface Receipt {
  readonly source: string;
  readonly sentAt: number;
  readonly acknowledgedAt: number;
}

export const keyOf = ({ source, n }: Reading): string => `${source}#${n}`;

/** What one destination is owed: everything that its sources had acknowledged. */
export class Account {
  readonly destination: string;
  readonly sources: readonly string[];
  /** Whether its readings may wait in store.mdb. */
  readonly stored: boolean;
  readonly missing = new Map<string, Receipt>();
  /** Acknowledged and not seen, for a reason that the manual gives. */
  readonly excused = new Set<string>();
  owed = 0;
  repeats = 0;
  readonly #missingFrom = new Map<string, number>();
  readonly #seen = new Set<string>();
  readonly #excusable = new Set<string>();

  constructor(destination: string, sources: readonly string[], stored: boolean) {
    this.destination = destination;
    this.sources = sources;
    this.stored = stored;
  }

  owe(key: string, receipt: Receipt): void {
    this.owed++;
    if (this.#seen.has(key)) return;
    if (this.#excusable.has(key)) this.excused.add(key);
    else {
      this.missing.set(key, receipt);
      this.#missingFrom.set(receipt.source, this.missingFrom(receipt.source) + 1);
    }
  }

  missingFrom(source: string): number {
    return this.#missingFrom.get(source) ?? 0;
  }

  see(reading: Reading): void {
    const key = keyOf(reading);
    if (this.#seen.has(key)) this.repeats++;
    this.#seen.add(key);
    this.#strike(key);
    this.excused.delete(key);
  }

  /** It holds too if the acknowledgement is still on its way. */
  excuse(key: string): void {
    this.#excusable.add(key);
    if (this.#strike(key)) this.excused.add(key);
  }

  #strike(key: string): boolean {
    const source = this.missing.get(key)?.source;
    if (source) this.#missingFrom.set(source, this.missingFrom(source) - 1);
    return this.missing.delete(key);
  }
}

/** What was acknowledged to each source, against what each destination has seen. */
export class Ledger {
  readonly accounts: Account[] = [];
  acknowledged = 0;

  acknowledge(reading: Reading, sentAt: number): void {
    const key = keyOf(reading);
    const receipt = { source: reading.source, sentAt, acknowledgedAt: performance.now() };
    this.acknowledged++;
    for (const account of this.accounts) if (account.sources.includes(reading.source)) account.owe(key, receipt);
  }

  /** The most of a source's readings that still wait in the store for one destination. */
  backlog(source: string): number {
    return Math.max(0, ...this.accounts.map((account) => (account.stored ? account.missingFrom(source) : 0)));
  }

  open(destination: string, sources: readonly string[], { stored = true } = {}): Account {
    const account = new Account(destination, sources, stored);
    this.accounts.push(account);
    return account;
  }
}
