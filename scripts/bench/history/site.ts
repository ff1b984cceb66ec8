import { CHECKPOINT_AT_BYTES } from '../../../src/features/history/archive.ts';
import type { GatewayProcess } from '../../../test/support/gateway-process.ts';
import type { Bench } from '../harness/bench.ts';
import { megabytes } from '../harness/processes.ts';
import { Publisher, type Sample } from '../harness/publisher.ts';
import { DAY, generated } from './data.ts';

export const SITE_SERIES = 2000;
/** Messages a second. */
const REAL_PACE = SITE_SERIES / 10;
const HURRIED_PACE = 200 * REAL_PACE;
/** V8 takes about this long to give back what a faster pace made it take. */
const SETTLING_SECONDS = 130;
/** What a little more than that time adds to the readings that wait. */
const LAST_BYTES = 72 << 10;

/** One reading a message, whose value differs from the last. */
export function siteSamples(): Sample[] {
  const walks = Array.from({ length: SITE_SERIES }, (_, n) => generated('', n, 0.002, DAY).values);
  return Array.from({ length: 16 * SITE_SERIES }, (_, n) => ({
    topic: `site/room-${n % SITE_SERIES}/air`,
    payload: Buffer.from(`{"celsius":${walks[n % SITE_SERIES]?.[Math.floor(n / SITE_SERIES)]}}`),
  }));
}

/** The most memory of its own that each gateway has while the work lasts. */
export async function peakMemory(gateways: GatewayProcess[], work: () => Promise<unknown>): Promise<number[]> {
  let peaks = gateways.map(() => 0);
  const look = (): void => {
    peaks = gateways.map(({ pid }, index) => Math.max(peaks[index] as number, megabytes(pid, 'RssAnon')));
  };
  const timer = setInterval(look, 5);
  await work().finally(() => clearInterval(timer));
  look();
  return peaks;
}

async function waitingBytes(gateway: GatewayProcess): Promise<number> {
  // A kept connection may time out just as it is used again.
  const metrics = await (await gateway.admin('/metrics', { headers: { connection: 'close' } })).text();
  return Number(/^\w*history_waiting_bytes (\d+)/m.exec(metrics)?.[1]);
}

/**
 * A checkpoint comes every four hours or so, so most of those hours are hurried through. The gateways with history off and
 * on get the same messages at the same time.
 */
export async function memoryAtRealPace(bench: Bench): Promise<void> {
  const off = await bench.startGateway({ broker: {} });
  const on = await bench.startGateway({ broker: {}, history: {} });
  const publishers = await Promise.all([off, on].map(({ mqttPort: port }) => Publisher.mqtt({ port }, siteSamples())));
  for (const publisher of publishers) bench.defer(() => publisher.close());
  const send = (rate: number, seconds: number): Promise<unknown> =>
    Promise.all(publishers.map((publisher) => publisher.paced(rate, seconds)));
  const compare = async (what: string, work: () => Promise<unknown>): Promise<void> => {
    const [without = 0, withIt = 0] = await peakMemory([off, on], work);
    bench.report(`${what}, over ${without.toFixed(0)} MB with history off`, withIt - without, 'MB', { atMost: 20 });
  };

  // Devices that had all begun together would all need more memory at the same moments.
  const staggered = siteSamples().filter((_, n) => Math.floor(n / SITE_SERIES) < n % 16);
  for (const { mqttPort: port } of [off, on]) {
    const publisher = await Publisher.mqtt({ port }, staggered);
    bench.defer(() => publisher.close());
    await publisher.flood(10, 2 * staggered.length);
  }
  for (let left = Number.POSITIVE_INFINITY; left > 0; ) {
    await send(HURRIED_PACE, Math.min(1, Math.max(200, left / 4) / HURRIED_PACE));
    left = CHECKPOINT_AT_BYTES - LAST_BYTES - (await waitingBytes(on));
  }
  await send(REAL_PACE, SETTLING_SECONDS);
  await compare('hours of readings wait', () => send(REAL_PACE, 5));
  await compare('the peak of their checkpoint', async () => {
    do await send(REAL_PACE, 2);
    while ((await waitingBytes(on)) > 1 << 20);
  });
}
