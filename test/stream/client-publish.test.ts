import { expect, test } from 'vitest';
import { connect } from '../../src/web/client/index.ts';
import { startGateway } from '../support/gateway.ts';
import { openStream } from '../support/sse.ts';
import { hubConfig } from './hub.ts';

const KEY = 'the-key-of-the-post-path';

test('the client publishes to a keyed path in order, with text as it is, from either port', async () => {
  const receiver = { api_key: KEY, format: 'envelope' };
  const gateway = await startGateway(hubConfig({ http: { stream_listen: '127.0.0.1:0' }, receiver }));
  const stream = await openStream(`${gateway.url}/hub`);
  const client = connect({ url: `http://127.0.0.1:${gateway.port('streams')}`, token: KEY });
  const payloads = ['ON', 21.5, { state: 'OFF' }, new Uint8Array([0, 255, 1]).subarray(1), ''];
  await Promise.all(payloads.map((payload) => client.publish('/hub', payload, { subject: 'cmnd/plug' })));
  await connect({ url: gateway.url }).publish('/hub', true, { token: KEY, subject: 'a' });
  expect(
    (await stream.waitForMessages(6)).map(({ subject, encoding, payload }) => [subject, encoding, payload]),
  ).toEqual([
    ['cmnd/plug', 'text', 'ON'],
    ['cmnd/plug', undefined, 21.5],
    ['cmnd/plug', undefined, { state: 'OFF' }],
    ['cmnd/plug', 'base64', '/wE='],
    ['cmnd/plug', 'text', ''],
    ['a', undefined, true],
  ]);

  await expect(client.publish('/hub', 'ON', { token: 'not-the-key-of-the-path' })).rejects.toThrow('API key');
  await expect(client.publish('/hub', 'ON', { subject: 'a/#' })).rejects.toThrow('subject');
  await expect(client.publish('/hub', Number.NaN)).rejects.toThrow('NaN cannot be published');
  await expect(client.publish('hub', 'ON')).rejects.toThrow('not a path');
  client.close();
  await expect(client.publish('/hub', 'ON')).rejects.toThrow('closed');
});
