import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { acceptsGzip, GzipWriter } from '../../src/http/gzip.ts';
import { Peer } from '../stream/rig.ts';

test.each([
  ['gzip, deflate, br, zstd', true],
  ['br;q=1.0, GZIP ; q=0.5', true],
  ['gzip;q=0', false],
  ['gzip;q=0.0, br', false],
  ['identity;q=1,chunked;q=0.1,*;q=0', false],
  ['notgzip', false],
  [undefined, false],
])('Accept-Encoding: %s takes gzip: %s', (header, expected) => {
  expect(acceptsGzip(header)).toBe(expected);
});

test('whichever of the shared chunks a reader is given, its response is a whole gzip file of just those', () => {
  const size = fc.oneof(fc.integer({ min: 1, max: 1200 }), fc.constantFrom(65_534, 65_535, 65_536, 131_070));
  const chunk = fc.tuple(size, fc.uint8Array({ minLength: 1 })).map(([bytes, fill]) => Buffer.alloc(bytes, fill));
  const writes = fc.array(fc.tuple(chunk, fc.subarray([0, 1, 2])), { maxLength: 8 });
  fc.assert(
    fc.property(writes, (chunks) => {
      const peers = [new Peer(), new Peer(), new Peer()];
      const writers = peers.map((peer) => new GzipWriter(peer));
      for (const [bytes, readers] of chunks) for (const reader of readers) writers[reader]?.write(bytes);
      for (const writer of writers) writer.end();
      return peers.every(({ bytes }, reader) =>
        gunzipSync(bytes).equals(Buffer.concat(chunks.flatMap(([own, to]) => (to.includes(reader) ? [own] : [])))),
      );
    }),
    { seed: 1, numRuns: 200 },
  );
});
