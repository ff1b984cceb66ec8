import fc from 'fast-check';
import { generate } from 'mqtt-packet';
import { expect, test } from 'vitest';
import { PacketClipper } from '../../src/connectors/mqtt/packet-clipper.ts';

const TOPIC_BYTES = 3;

function publish(payload: Buffer) {
  return generate({ cmd: 'publish', topic: 't', payload, qos: 0, dup: false, retain: false });
}

test('however the stream is split, long packets are cut to one byte over the limit and the rest pass unchanged', () => {
  const size = fc.oneof(fc.nat(300), fc.integer({ min: 16_370, max: 16_400 }));
  const limit = fc.constantFrom(10, 126, 127, 200, 16_383, 20_000);
  const chunkSizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 4 }), fc.integer({ min: 1, max: 9000 })), {
    minLength: 1,
  });
  fc.assert(
    fc.property(fc.array(size), limit, chunkSizes, (sizes, limit, chunkSizes) => {
      const payloads = sizes.map((size, index) => Buffer.alloc(size, `${index}\xff`, 'latin1'));
      const ping = generate({ cmd: 'pingresp' });
      const stream = Buffer.concat(payloads.flatMap((payload) => [publish(payload), ping]));
      const clipper = new PacketClipper(limit);
      const output = [];
      for (let at = 0, turn = 0; at < stream.length; turn++) {
        const end = at + chunkSizes[turn % chunkSizes.length];
        output.push(clipper.clip(stream.subarray(at, end)));
        at = end;
      }
      const expected = payloads.flatMap((payload) => [publish(payload.subarray(0, limit + 1 - TOPIC_BYTES)), ping]);
      expect(Buffer.concat(output).equals(Buffer.concat(expected))).toBe(true);
    }),
    { seed: 7, numRuns: 150 },
  );
});
