import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { prepareGateway, runCli, shippedConfig, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { openStream } from '../support/sse.ts';

test('streams what is published, and exits with 0 on SIGTERM', async () => {
  const gateway = await startGateway(shippedConfig());
  const stream = await openStream(`${gateway.url}/events/temperature`);
  await (await connectMqtt(gateway.mqttPort)).publishAsync('sensors/temperature/a', '21', { qos: 1 });
  expect(await stream.waitForMessages(1)).toMatchObject([{ payload: 21 }]);
  expect(await gateway.stop()).toBe(0);
});
