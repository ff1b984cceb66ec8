import { expect, test } from 'vitest';
import { connectMqtt } from '../../support/mqtt.ts';
import { waitFor } from '../../support/wait.ts';
import { startReceiver } from '../../webhook/receiver.ts';
import { gatewayOnSmallDisk } from './small-disk.ts';

test('a full card reaches a phone, as do alerts raised while it is full, and so does its recovery', async () => {
  const phone = await startReceiver();
  const to = { webhook: phone.url, body: '{$.state} {$.subject}' };
  const alerts = [
    { id: 'card', gateway: 'storage', to },
    { id: 'warm', topic: 'cold', above: 8, to },
  ];
  const { disk, gateway } = await gatewayOnSmallDisk({ broker: {}, alerts });
  await gateway.start();
  const client = await connectMqtt(gateway.mqttPort);
  const told = (text: string) => waitFor(() => phone.requests.some(({ body }) => body === text), text);
  disk.fill();
  for (let n = 0; (await gateway.adminJson('/status')).store.state === 'ok'; n++)
    await client.publishAsync(`filler/${n}`, Buffer.alloc(200_000), { qos: 1, retain: true }).catch(() => {});
  await told('firing store_full');
  await client.publishAsync('cold', '9');
  await told('firing cold');
  disk.free();
  await told('resolved store_full');
  expect(phone.requests).toHaveLength(3);
});
