import type { MqttClient } from 'mqtt';
import type { GatewayProcess, Loose } from './gateway-process.ts';
import { type MosquittoOptions, startMosquitto } from './mosquitto.ts';
import { connectMqtt } from './mqtt.ts';
import { cleanUp } from './scratch.ts';
import { ScriptedBroker } from './scripted-broker.ts';
import { TcpProxy } from './tcp-proxy.ts';
import { waitFor } from './wait.ts';

export * from './uplink-configs.ts';

export async function proxyTo(port: number) {
  const proxy = await TcpProxy.start(port);
  cleanUp(() => proxy.close());
  return proxy;
}

export async function scriptedBroker(script?: ScriptedBroker['script']) {
  const broker = await ScriptedBroker.start(script);
  cleanUp(() => broker.close());
  return broker;
}

export async function mosquitto(options?: MosquittoOptions) {
  const broker = await startMosquitto(options);
  cleanUp(() => broker.stop());
  return broker;
}

export async function subscribe(port: number, filter = '#', qos: 0 | 1 | 2 = 1) {
  const client = await connectMqtt(port, { properties: { receiveMaximum: 1000 } });
  await client.subscribeAsync(filter, { qos });
  return client;
}

/** The payloads "1", "2" and so on. */
export function numbers(count: number, first = 1) {
  return Array.from({ length: count }, (_, index) => String(first + index));
}

/** At QoS 1. Resolves when every one is acknowledged. */
export function publishAll(client: MqttClient, payloads: (string | Buffer)[], topic = 'sensors/a') {
  return Promise.all(payloads.map((payload) => client.publishAsync(topic, payload, { qos: 1 })));
}

/** As text, each where it first appears: what at-least-once delivery promises. */
export function distinct(payloads: unknown[]) {
  return [...new Set(payloads.map(String))];
}

/** A session, receiver or sender, as `status` shows it. */
export async function part(gateway: GatewayProcess, id: string): Promise<Loose> {
  return (await gateway.adminJson('/status')).parts.find((part: Loose) => part.id === id);
}

export function waitForPart(gateway: GatewayProcess, id: string, wanted: (part: Loose) => unknown) {
  return waitFor(async () => {
    const found = await part(gateway, id);
    if (!wanted(found)) throw new Error(JSON.stringify(found));
    return found;
  }, `${id} to satisfy ${wanted}`);
}

export function waitUntilDrained(gateway: GatewayProcess, id = 'out') {
  return waitForPart(gateway, id, ({ state, backlog }) => state === 'up' && !backlog);
}

export async function deadLetters(gateway: GatewayProcess): Promise<Loose[]> {
  return (await gateway.adminJson('/dlq/messages?limit=1000')).messages;
}

export function waitForDeadLetters(gateway: GatewayProcess, count: number) {
  return waitFor(async () => {
    const letters = await deadLetters(gateway);
    return letters.length === count ? letters : undefined;
  }, `${count} dead letters`);
}
