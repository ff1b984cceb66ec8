import { connect, type MqttClient } from 'mqtt';
import { connectMqtt } from '../support/mqtt.ts';
import { openStream } from '../support/sse.ts';
import { eventually } from './patience.ts';
import type { Vm } from './vm.ts';

export const QUEUE = '$queue/power-cuts';
export const LOGIN = { username: 'sensor', password: 'sensor-password-0123' };
const IN_FLIGHT = 20;

export async function callAdmin(vm: Vm, key: string, path: string, body?: object, method = body ? 'POST' : 'GET') {
  const reply = await fetch(`${vm.url}/api/v1/admin/${path}`, {
    method,
    headers: { 'X-API-Key': key },
    body: body instanceof Blob ? body : body && new Blob([JSON.stringify(body)], { type: 'application/json' }),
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
export function publishAndRead(vm: Vm, url: string, headers: Record<string, string> = {}) {
  return eventually(`an event on ${url}`, async () => {
    const stream = await openStream(url, headers);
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

/** A device that publishes a numbered message each second to the queue, through restarts and power cuts. */
export class SteadyTraffic {
  readonly acknowledged = new Set<string>();
  readonly #timer: NodeJS.Timeout;
  #device: MqttClient | undefined;
  #longestWait = 0;

  constructor(currentVm: () => Vm) {
    let count = 0;
    this.#timer = setInterval(() => {
      this.#device ??= this.#connect(currentVm());
      // A slow emulator must not spend all its time on this.
      if (!this.#device.connected || Object.keys(this.#device.outgoing).length > 0) return;
      const [payload, sentAt] = [`${count++}`, performance.now()];
      this.#device.publish(QUEUE, payload, { qos: 1 }, (error) => {
        if (error) return;
        this.acknowledged.add(payload);
        this.#longestWait = Math.max(this.#longestWait, performance.now() - sentAt);
      });
    }, 1000);
  }

  #connect({ mqttPort }: Vm) {
    const device = connect({ host: '127.0.0.1', port: mqttPort, ...LOGIN, reconnectPeriod: 0, connectTimeout: 30_000 });
    device.on('error', () => {});
    return device.once('close', () => {
      device.end(true);
      this.#device = undefined;
    });
  }

  flows() {
    const enough = this.acknowledged.size + 5;
    return eventually('acknowledgements', () => this.acknowledged.size >= enough);
  }

  /** In milliseconds, since the last call. */
  takeLongestWait() {
    const longest = this.#longestWait;
    this.#longestWait = 0;
    return longest;
  }

  stop() {
    clearInterval(this.#timer);
    this.#device?.end(true);
  }
}

/** Reads the queue until it has given every one of these, and returns how many never came. */
export async function missingFromQueue(vm: Vm, acknowledged: Set<string>) {
  const missing = new Set(acknowledged);
  let consumer: MqttClient | undefined;
  await eventually('every acknowledged message', async () => {
    if (consumer?.connected) return missing.size === 0;
    consumer = await connectMqtt(vm.mqttPort, LOGIN);
    consumer.on('message', (_, payload) => missing.delete(payload.toString()));
    consumer.subscribe(`$share/check/${QUEUE}`, { qos: 1 });
  }).catch(() => {});
  console.log(`${acknowledged.size} acknowledged, ${missing.size} missing`);
  return missing.size;
}
