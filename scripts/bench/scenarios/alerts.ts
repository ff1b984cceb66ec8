import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import mqtt from 'mqtt';
import type { AlertChange } from '../../../src/features/alert-access.ts';
import type { Loose } from '../../../test/support/gateway-process.ts';
import { waitFor } from '../../../test/support/wait.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import type { Sample } from '../harness/publisher.ts';
import { stampedPayload } from '../harness/stamp.ts';
import { type GatewaySubject, withStreamPort } from '../harness/subjects.ts';
import { median, trial } from '../harness/trials.ts';

const ALERTS = 1000;
const SUBJECTS = 20_000;
const ROUNDS = 6;
const DUE_MS = 200;

/** Every message is watched by an alert. */
const samples: Sample[] = Array.from({ length: SUBJECTS }, (_, n) => ({
  topic: `sensors/temperature/hall-${n % ALERTS}/probe-${Math.floor(n / ALERTS)}`,
  payload: stampedPayload(120, { type: 'temperature', value: 15 + (n % 100) / 10, unit: 'C' }),
}));

/** Three limits to each silence. */
const alerts: Loose[] = Array.from({ length: ALERTS }, (_, n) => ({
  id: `hall-${n}`,
  topic: `sensors/temperature/hall-${n}/+`,
  field: '$.value',
  ...(n % 4 === 0 ? { silent_for: '1h' } : { above: 30, for: '10m' }),
}));

async function cost(bench: Bench): Promise<void> {
  const both = [await withStreamPort(bench, {}, samples), await withStreamPort(bench, { alerts }, samples)];
  const rates: number[][] = [[], []];
  let memory: number[] = [];
  // They take turns, and the first round is the warm-up.
  for (let round = 0; round <= ROUNDS; round++) {
    memory = [];
    for (const [index, subject] of both.entries()) {
      const { perSecond, megabytes } = await trial(subject, 1, 'flood', round === 0 ? 1.5 : bench.seconds / 3);
      if (round > 0) rates[index]?.push(perSecond);
      memory.push(megabytes);
    }
  }
  const { rules } = await (both[1] as GatewaySubject).gateway.adminJson('/alerts/rules');
  const watched = rules.reduce((sum: number, { subjects }: { subjects: number }) => sum + subjects, 0);
  const [without = 0, within = 0] = rates.map(median);
  bench.report('one reader, no alerts', without, 'msg/s');
  bench.report(`one reader, ${ALERTS} alerts judging ${watched} subjects`, within, 'msg/s');
  bench.report('  their cost', 100 * (1 - within / without), '%', { atMost: 15 });
  bench.report('  their memory', (memory[1] ?? 0) - (memory[0] ?? 0), 'MB');
}

async function delay(bench: Bench): Promise<void> {
  const dueAt = new Map<string, number>();
  const delays: number[] = [];
  const server = createServer(async (request, response) => {
    const { subject } = ((await json(request)) as { payload: AlertChange }).payload;
    delays.push(performance.now() - (dueAt.get(subject) as number));
    response.end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  bench.defer(() => server.close().closeAllConnections());
  const to = { webhook: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  const timed = { id: 'timed', topic: 'timed/+', above: 8, for: `${DUE_MS}ms`, to };
  const subject = await withStreamPort(bench, { alerts: [...alerts, timed] }, samples);
  const sensor = await mqtt.connectAsync({ host: '127.0.0.1', port: subject.gateway.mqttPort });
  bench.defer(() => sensor.end(true));
  await trial(subject, 1, 'flood', 1);
  const load = trial(subject, 1, 20_000, bench.seconds + 0.5);
  for (const end = performance.now() + bench.seconds * 1000; performance.now() < end; await sleep(30)) {
    const topic = `timed/${dueAt.size}`;
    dueAt.set(topic, performance.now() + DUE_MS);
    await sensor.publishAsync(topic, '9', { qos: 1 });
  }
  await load;
  await waitFor(() => delays.length >= dueAt.size);
  bench.report(`from due to the webhook, median of ${delays.length}`, median(delays), 'ms');
  bench.report('  the longest', Math.max(...delays), 'ms', { atMost: 100 });
}

export const scenarios: Scenario[] = [
  {
    name: 'alerts/cost',
    about: 'one publisher to one reader on 20,000 subjects, with and without 1,000 alerts',
    run: cost,
  },
  { name: 'alerts/delay', about: 'how late an alert leaves, through the outbox, at 20,000 messages/s', run: delay },
];
