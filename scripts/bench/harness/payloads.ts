import type { Sample } from './publisher.ts';
import { MARK, stampedPayload } from './stamp.ts';

/** The same numbers on every run, with no pattern for a branch predictor to learn. */
function numbers(): () => number {
  let state = 1;
  return () => {
    state = (state * 48_271) % 0x7fff_ffff;
    return state;
  };
}

const WORDS = ['pump', 'valve', 'opened', 'pressure', 'is', 'above', 'the', 'limit', 'Küche', '"north"', 'at'];

/** As many items as make `write` give about this many bytes. */
function sized<T>(bytes: number, item: (next: () => number) => T, write: (items: T[]) => string): Buffer {
  const next = numbers();
  const some = (length: number): T[] => Array.from({ length }, () => item(next));
  return Buffer.from(write(some(Math.ceil((bytes * 100) / Buffer.byteLength(write(some(100)))))));
}

const sample = (next: () => number): number => ((next() % 200_000) - 100_000) / 1000;
const line = (next: () => number): string => Array.from({ length: 12 }, () => WORDS[next() % WORDS.length]).join(' ');
const device = (next: () => number): object => ({
  id: `0x${next().toString(16)}`,
  name: `${WORDS[next() % 8]} ${next() % 100}`,
  online: next() % 2 === 0,
  state: { battery: next() % 100, temperature: sample(next) },
});

function noise(bytes: number): Buffer {
  const next = numbers();
  return Buffer.from(Array.from({ length: bytes }, () => next() % 256).map((byte) => (byte === MARK ? 0 : byte)));
}

/** What devices send when they send a lot. None has a stamp, which base64 would hide. */
export const SHAPES = {
  'an image in JSON': (bytes) => Buffer.from(JSON.stringify({ image: noise(bytes * 0.75).toString('base64') })),
  numbers: (bytes) => sized(bytes, sample, (samples) => JSON.stringify({ samples })),
  records: (bytes) => sized(bytes, device, (devices) => JSON.stringify({ devices })),
  'indented records': (bytes) => sized(bytes, device, (devices) => JSON.stringify({ devices }, null, 2)),
  text: (bytes) => sized(bytes, line, (lines) => lines.join('\n')),
  binary: noise,
} satisfies Record<string, (bytes: number) => Buffer>;

/** Readings as Zigbee2MQTT writes them, from 777 devices in no order. They vary, so that gzip has real work to do. */
export function variedReadings(): Sample[] {
  const next = numbers();
  const between = (least: number, most: number): number => least + (next() % (most - least + 1));
  const topics = Array.from({ length: 777 }, (_, n) => `sensors/temperature/${WORDS[next() % 8]}-${n}`);
  return Array.from({ length: 20_000 }, () => ({
    topic: topics[next() % topics.length] as string,
    payload: stampedPayload(0, {
      battery: between(20, 100),
      humidity: between(3000, 8000) / 100,
      linkquality: between(10, 255),
      temperature: between(1500, 2800) / 100,
      voltage: between(2800, 3100),
    }),
  }));
}
