import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { ignore } from '../../src/core/waiting.ts';
import type { AlertChange } from '../../src/features/alert-access.ts';
import type { Ledger } from './ledger.ts';
import type { Site } from './site.ts';

/** Enters alerts in the ledger: a webhook is owed the firing and the recovery of each acknowledged alarm. */
export function followAlerts({ ports }: Site, ledger: Ledger): void {
  const see = {
    firing: ledger.destination('alerts, firing', ['alarm']),
    resolved: ledger.destination('alerts, resolved', ['alarm']),
  };
  createServer((request, response) => {
    json(request).then((event) => {
      const { state, subject } = (event as { payload: AlertChange }).payload;
      see[state]({ source: 'alarm', n: Number(subject.split('/')[1]) });
      response.end();
    }, ignore);
  }).listen(ports.alerts, '127.0.0.1');
}
