import { once } from 'node:events';
import { connect } from 'node:net';
import { generate } from 'mqtt-packet';
import { expect, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { cleanUp } from '../support/scratch.ts';
import { openStream } from '../support/sse.ts';
import { waitFor } from '../support/wait.ts';

const flows = ['a', 'b'].map((name) => ({ from: `${name}/#`, to: { stream: `/events/${name}` } }));

const publish = (topic: string, payload: string, retain = false) =>
  generate({ cmd: 'publish', topic, payload, qos: 0, retain, dup: false });

async function rig() {
  const gateway = await startGateway({ http: {}, broker: {}, flows });
  const socket = connect(gateway.mqttPort, '127.0.0.1');
  cleanUp(() => socket.destroy());
  socket.write(generate({ cmd: 'connect', clientId: 'burst' }));
  await once(socket, 'data');
  return { gateway, socket };
}

test('a reader of two streams gets a burst of small and large messages whole and in order', async () => {
  const { gateway, socket } = await rig();
  const { streams } = await gateway.adminJson('/status');
  const ids = streams.filter(({ path }) => path).map(({ id }) => `stream=${encodeURIComponent(id)}`);
  const reader = await openStream(`${gateway.url}/events?${ids.join('&')}`);
  // Long runs of each size, so that the socket is read in each of its ways.
  const sizes = [10, 9000, 900, 30_000, 1100, 70_000].flatMap((size) => [
    ...Array(size > 5000 ? 25 : 150).fill(size),
    1,
  ]);
  const payloads = sizes.map((size, n) => ({ n, pad: String(n % 10).repeat(size) }));
  socket.write(Buffer.concat(payloads.map((one) => publish(one.n % 3 ? 'a/x' : 'b/x', JSON.stringify(one)))));
  await waitFor(() => reader.named('message').length === payloads.length);
  expect(reader.named('message').map(({ data }) => data.payload)).toEqual(payloads);
});

test('the messages before a malformed packet still reach the stream', async () => {
  const { gateway, socket } = await rig();
  const reader = await openStream(`${gateway.url}/events/a`);
  socket.write(Buffer.concat([publish('a/x', '1'), publish('a/x', '2'), Buffer.of(0x36, 0)]));
  await once(socket, 'close');
  await waitFor(() => reader.named('message').length === 2);
  expect(reader.named('message').map(({ data }) => data.payload)).toEqual([1, 2]);
});

test('a value that is set and cleared in one burst is not in the snapshot', async () => {
  const { gateway, socket } = await rig();
  const packets = [publish('a/gone', '1', true), publish('a/gone', '', true), publish('a/kept', '2', true)];
  socket.write(Buffer.concat([...packets, generate({ cmd: 'pingreq' })]));
  await once(socket, 'data');
  const reader = await openStream(`${gateway.url}/events/a?snapshot=1&ready=1`);
  await reader.waitForEvent('heartbeat');
  expect(reader.named('snapshot').map(({ data }) => data.subject)).toEqual(['a/kept']);
});
