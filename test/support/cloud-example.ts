import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { runCli, startGateway } from './gateway.ts';
import { subscribe } from './uplink.ts';

export const READING = '{"celsius":21.5}';

/**
 * Checks an example as it is shipped, then runs it with the origin of each of its URLs replaced by a local one. Its
 * device publishes one reading, and listens as `pump`.
 */
export async function runExample(name: string, origin: string, env: NodeJS.ProcessEnv) {
  const file = fileURLToPath(new URL(`../../examples/${name}.yaml`, import.meta.url));
  expect(await runCli(['check', file])).toMatchObject({ code: 0, stderr: '' });
  const local = { sqs: `sqs+${origin}`, amqp10: origin.replace('amqp', 'amqp10') }[name] ?? origin;
  const text = readFileSync(file, 'utf8')
    .replaceAll(/\b(https|amqps|amqp10s|wss):\/\/[^/\s]+/g, local)
    // Debian has RabbitMQ 3.
    .replaceAll('/queues/', '/amq/queue/');
  const gateway = await startGateway({ ...parse(text), broker: {} }, { env });
  await gateway.waitUntilSubscribed();
  const device = await subscribe(gateway.mqttPort, 'devices/pump/commands');
  const publishReading = () => device.publishAsync('sensors/room-1', READING, { qos: 1 });
  return { gateway, device, publishReading };
}
