import { createServer, type IncomingMessage } from 'node:http';
import { json, text } from 'node:stream/consumers';
import { createGunzip } from 'node:zlib';
import type { AlertChange } from '../../src/features/alert-access.ts';
import type { Ledger, Reading } from './ledger.ts';
import type { Site } from './site.ts';

/** An alarm's value is this plus its reading's number, and negative for the recovery. */
export const ALARM_BASE = 1_000_000;

export interface Webhooks {
  /** Answers 503 while the work lasts. */
  refuseDuring(work: () => Promise<unknown>): Promise<void>;
}

const payloadOf = async <Payload>(request: IncomingMessage): Promise<Payload> =>
  ((await json(request)) as { payload: Payload }).payload;

/** The server that alerts and flows call. It is owed the firing and recovery of each alarm, and each part that steps make. */
export function startWebhooks({ webhookPort }: Site, ledger: Ledger): Webhooks {
  const alerts = {
    firing: ledger.open('alerts, firing', ['alarm']),
    resolved: ledger.open('alerts, resolved', ['alarm']),
  };
  const parts = [1, 2].map((part) => ledger.open(`webhook after steps, part ${part}`, ['meter']));
  const batches = ledger.open('webhook, in batches', ['device', 'legacy']);
  const paths: Record<string, (request: IncomingMessage) => Promise<void>> = {
    '/alerts': async (request) => {
      const { state, value } = await payloadOf<AlertChange>(request);
      alerts[state].see({ source: 'alarm', n: Math.abs(Number(value)) - ALARM_BASE });
    },
    '/parts': async (request) => {
      const reading = await payloadOf<Reading & { part: number }>(request);
      parts[reading.part - 1]?.see(reading);
    },
    '/batches': async (request) => {
      for (const line of (await text(request.pipe(createGunzip()))).trim().split('\n'))
        batches.see(JSON.parse(line).payload);
    },
  };

  let refusals = 0;
  createServer((request, response) => {
    const take = refusals === 0 ? paths[request.url ?? ''] : undefined;
    if (!take) response.writeHead(503).end();
    take?.(request).then(
      () => response.end(),
      () => response.destroy(),
    );
  }).listen(webhookPort, '127.0.0.1');

  return {
    async refuseDuring(work) {
      refusals++;
      await work().finally(() => refusals--);
    },
  };
}
