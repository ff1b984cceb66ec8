import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { GatewayProcess } from '../../../test/support/gateway-process.ts';
import type { Bench } from './bench.ts';

/** The longest delay to a live reader for as long as some other work lasts. */
export async function longestLiveDelay(
  bench: Bench,
  gateway: GatewayProcess,
  work: () => Promise<void>,
): Promise<number> {
  const ports = [gateway.port('http'), gateway.mqttPort].map(String);
  const probe = fork(new URL('live-probe.ts', import.meta.url), ports);
  bench.defer(() => probe.kill());
  await once(probe, 'message');
  await work();
  probe.send('stop');
  return (await once(probe, 'message'))[0];
}
