import { readFileSync } from 'node:fs';
import { makeCertificates } from '../../../test/support/certificates.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { NCHAN_PACKAGES, startNchan } from '../harness/peers.ts';
import { Publisher, roomSamples } from '../harness/publisher.ts';
import { Readers } from '../harness/readers.ts';
import { stampedPayload } from '../harness/stamp.ts';
import { edgebridge, STREAM_PATH } from '../harness/subjects.ts';
import { trial } from '../harness/trials.ts';

const KEY = 'a-key-for-the-benchmark';

/** Bytes of payload, connections, and requests outstanding on each. */
const POSTS = [
  [20, 1, 1],
  [120, 50, 1],
  [120, 1, 200],
  [16_000, 4, 1],
  [256_000, 4, 1],
] as const;

interface Door {
  port: number;
  path: string;
  readAt: string;
  headers?: string;
  wrap?(payload: Buffer): Buffer;
}

/** A raw receiver with no key, as Nchan has none, and an envelope receiver with one. */
async function doors(bench: Bench, engine: string): Promise<[raw: Door, envelope: Door]> {
  const gateway = await bench.startGateway({
    bridge: { id: 'bench' },
    http: { engine },
    receivers: [
      { id: 'raw', transport: 'http', options: { path: '/raw', format: 'raw' } },
      { id: 'envelope', transport: 'http', options: { path: '/envelope', api_key: KEY } },
    ],
    senders: [{ id: 'out', transport: 'http', options: { path: '/out' } }],
    bindings: [{ id: 'to-out', sender_id: 'out' }],
    routes: ['raw', 'envelope'].map((id) => ({ id, receiver_id: id, bindings: ['to-out'] })),
  });
  const common = { port: gateway.port('http'), readAt: '/out' };
  const wrap = (payload: Buffer): Buffer => Buffer.from(`{"subject":"sensors/a","payload":${payload}}`);
  return [
    { ...common, path: '/raw?subject=sensors/a' },
    { ...common, path: '/envelope', headers: `X-API-Key: ${KEY}\r\n`, wrap },
  ];
}

/** Messages a second that reach one reader. */
async function post(
  door: Door,
  [bytes, connections, window]: (typeof POSTS)[number],
  seconds: number,
): Promise<number> {
  const { port, path, readAt, headers, wrap = (payload) => payload } = door;
  const samples = [{ topic: '', payload: wrap(stampedPayload(bytes, {})) }];
  const readers = await Readers.sse(port, 1, readAt);
  const publishers = await Promise.all(
    Array.from({ length: connections }, () => Publisher.http(port, path, samples, { window, headers })),
  );
  const start = performance.now();
  await Promise.all(publishers.map((publisher) => publisher.flood(seconds)));
  const perSecond = ((readers.all[0]?.messages ?? 0) * 1000) / (performance.now() - start);
  for (const connection of [readers, ...publishers]) connection.close();
  return perSecond;
}

export const scenarios: Scenario[] = [
  {
    name: 'http/post',
    about: 'POSTs on kept-alive connections to one reader',
    packages: NCHAN_PACKAGES,
    async run(bench) {
      const [raw, envelope] = await doors(bench, 'auto');
      const [onNode] = await doors(bench, 'node');
      const nchan = { port: (await startNchan(bench)).port, path: '/pub', readAt: '/sub' };
      const ours = Object.entries({ raw, 'envelope with a key': envelope, "raw, on Node's engine": onNode });
      for (const [, door] of ours) await post(door, POSTS[1], bench.seconds / 4);
      for (const work of POSTS) {
        const [bytes, connections, window] = work;
        const peer = await post(nchan, work, bench.seconds / 6);
        bench.report(`${bytes} bytes, ${connections} connections, ${window} in flight: Nchan`, peer, 'msg/s');
        for (const [name, door] of ours) {
          const rate = await post(door, work, bench.seconds / 6);
          bench.report(`  ${name}, ${(rate / peer).toFixed(2)}x`, rate, 'msg/s');
        }
      }
    },
  },
  {
    name: 'http/tls',
    about: 'streams over TLS: the most to one reader, and 500 readers at 1,000 messages/s',
    packages: ['openssl'],
    async run(bench) {
      const files = makeCertificates(bench.scratchDir());
      const ca = readFileSync(files.ca);
      const http = { tls_cert_file: files.serverCert, tls_key_file: files.serverKey };
      const secure = await edgebridge(bench, { http }, roomSamples());
      const port = secure.gateway.port('http');
      for (const [protocol, readers] of Object.entries({
        'HTTP/1.1': (count: number) => Readers.sse(port, count, STREAM_PATH, { ca }),
        'HTTP/2': (count: number) => Readers.http2(port, count, STREAM_PATH, ca),
      })) {
        const one = await trial({ ...secure, readers }, 1, 'flood', bench.seconds / 3);
        bench.report(`${protocol}, 1 reader${one.complete ? '' : ' (some were lost)'}`, one.perSecond, 'msg/s');
        const { complete, p99, cpu } = await trial({ ...secure, readers }, 500, 1000, bench.seconds / 2);
        bench.report(`${protocol}, 500 readers, p99${complete ? '' : ' (some were lost)'}`, p99, 'ms');
        bench.report(`${protocol}, 500 readers, share of a core`, cpu, '');
      }
    },
  },
];
