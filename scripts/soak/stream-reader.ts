import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { ignore } from '../../src/core/waiting.ts';
import { forever } from './clients.ts';
import type { Account, Reading } from './ledger.ts';

/** With these, as in a browser, the first id comes at once and not with the first match. */
const AS_EVENT_SOURCE = { accept: 'text/event-stream', 'cache-control': 'no-cache' };

/** A dashboard that resumes by Last-Event-ID. What it skips counts as seen only where a `gap` announced it. */
export class StreamReader {
  gaps = 0;
  response: IncomingMessage | undefined;
  readonly #account: Account;
  readonly #highest = new Map<string, { n: number; gaps: number }>();
  #lastId: string | undefined;

  constructor(url: string, account: Account) {
    this.#account = account;
    forever(() => this.#read(url));
  }

  /** Until it has an id, the gateway cannot tell it from a new reader, and owes it no gap. */
  get placed(): boolean {
    return this.#lastId !== undefined;
  }

  async #read(url: string): Promise<void> {
    const request = get(url, {
      headers: { ...AS_EVENT_SOURCE, ...(this.#lastId && { 'last-event-id': this.#lastId }) },
    });
    [this.response] = (await once(request, 'response')) as [IncomingMessage];
    let fields: Record<string, string> = {};
    createInterface(this.response)
      .on('error', ignore)
      .on('line', (line) => {
        const [, name = '', value = ''] = /^(\w*): ?(.*)/.exec(line) ?? [];
        fields[name] = value;
        if (line !== '') return;
        this.#lastId = fields.id ?? this.#lastId;
        if (fields.event === 'gap') this.gaps++;
        if (fields.event === 'message') this.#take(JSON.parse(fields.data ?? '').payload);
        fields = {};
      });
    await once(this.response, 'close');
  }

  #take({ source, n }: Reading): void {
    const last = this.#highest.get(source) ?? { n: -1, gaps: 0 };
    if (last.gaps < this.gaps)
      for (let skipped = last.n + 1; skipped < n; skipped++) this.#account.see({ source, n: skipped });
    if (n > last.n) this.#highest.set(source, { n, gaps: this.gaps });
    this.#account.see({ source, n });
  }
}
