import { connectMqtt } from '../support/mqtt.ts';
import { openStream } from '../support/sse.ts';
import { eventually } from './patience.ts';
import type { Vm } from './vm.ts';

export const QUEUE = '$queue/power-cuts';
export const LOGIN = { username: 'sensor', password: 'sensor-password-0123' };
const IN_FLIGHT = 20;

export async function callAdmin(vm: Vm, key: string, path: string, body?: object) {
  const reply = await fetch(`${vm.url}/api/v1/admin/${path}`, {
    method: body ? 'POST' : 'GET',
    headers: { 'X-API-Key': key, 'Content-Type': 'application/json' },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(30_000),
  });
  if (!reply.ok) throw new Error(`${path}: ${reply.status} ${await reply.text()}`);
  return reply.json();
}

export function addLogin(vm: Vm, adminKey: string) {
  const topics = ['sensors/#', QUEUE];
  const user = { name: LOGIN.username, password: LOGIN.password, publish: topics, subscribe: topics, replace: true };
  return eventually('a login', () => callAdmin(vm, adminKey, 'broker/users', user));
}

/** Publishes one reading as a device, and returns the event that a stream's reader gets for it. */
export function publishAndRead(vm: Vm, streamPath: string, headers: Record<string, string> = {}) {
  return eventually(`an event on ${streamPath}`, async () => {
    const stream = await openStream(vm.url + streamPath, headers);
    if (stream.status !== 200) throw new Error(`the stream answered ${stream.status}`);
    const device = await connectMqtt(vm.mqttPort, LOGIN);
    device.publish('sensors/temperature/shed', '{"value":4.5}', { qos: 1 });
    const [event] = await stream.waitForMessages(1);
    device.end(true);
    stream.close();
    return event;
  });
}

/** Publishes numbered messages to the queue until the connection ends, and notes each that is acknowledged. */
export async function startTraffic(vm: Vm, prefix: string, acknowledged: Set<string>) {
  const device = await connectMqtt(vm.mqttPort, LOGIN);
  let count = 0;
  function publishNext() {
    const payload = `${prefix}-${count++}`;
    device.publish(QUEUE, payload, { qos: 1 }, (error) => {
      if (error) return;
      acknowledged.add(payload);
      publishNext();
    });
  }
  for (let slot = 0; slot < IN_FLIGHT; slot++) publishNext();
  return device;
}
