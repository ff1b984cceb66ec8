import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { ignore } from '../../src/core/waiting.ts';
import { forever } from './clients.ts';
import type { Reading } from './ledger.ts';

/** A dashboard that resumes by Last-Event-ID. What it skips counts as seen only where a `gap` announced it. */
export class StreamReader {
  gaps = 0;
  response: IncomingMessage | undefined;
  readonly #see: (reading: Reading) => void;
  readonly #highest = new Map<string, { n: number; gaps: number }>();
  #lastId: string | undefined;

  constructor(url: string, see: (reading: Reading) => void) {
    this.#see = see;
    forever(() => this.#read(url));
  }

  async #read(url: string): Promise<void> {
    const request = get(url, { headers: this.#lastId ? { 'last-event-id': this.#lastId } : {} });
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
    if (last.gaps < this.gaps) for (let skipped = last.n + 1; skipped < n; skipped++) this.#see({ source, n: skipped });
    if (n > last.n) this.#highest.set(source, { n, gaps: this.gaps });
    this.#see({ source, n });
  }
}
