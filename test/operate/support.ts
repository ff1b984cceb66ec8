import { createHash } from 'node:crypto';
import { stringify } from 'yaml';
import { ADMIN_KEY, type GatewayProcess, type Loose } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { fromBroker } from '../support/uplink-configs.ts';
import { waitFor } from '../support/wait.ts';

/** `sensors/NAME/…` goes to the stream /events/NAME. Anything else under `sensors/` becomes a dead letter. */
export function streamsConfig(names: string[], changes: Loose = {}): Loose {
  return {
    ...fromBroker(),
    http: { listen: '127.0.0.1:0', admin_api_key: ADMIN_KEY },
    broker: { listen: '127.0.0.1:0' },
    config_watch: { debounce: '30ms' },
    senders: names.map((id) => ({ id, transport: 'http', options: { mode: 'sse', path: `/events/${id}` } })),
    bindings: names.map((id) => ({ id: `to-${id}`, sender_id: id })),
    routes: [
      {
        id: 'sort',
        receiver_id: 'in',
        bindings: names.map((id) => `to-${id}`),
        resolver: {
          type: 'rules',
          rules: names.map((id) => ({
            binding_id: `to-${id}`,
            match: [{ field: 'subject', operator: 'prefix', value: `sensors/${id}/` }],
          })),
        },
      },
    ],
    ...changes,
  };
}

export const streamsText = (names: string[], changes?: Loose) => stringify(streamsConfig(names, changes));

export const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');

export async function health(gateway: GatewayProcess) {
  return (await fetch(`${gateway.url}/api/v1/monitor/health`)).json() as Promise<Loose>;
}

export async function runningHash(gateway: GatewayProcess): Promise<string> {
  return (await gateway.adminJson('/status')).config.hash;
}

/** Resolves once every payload is acknowledged. */
export async function publish(gateway: GatewayProcess, topic: string, ...payloads: (string | Buffer)[]) {
  const client = await connectMqtt(gateway.mqttPort);
  await Promise.all(payloads.map((payload) => client.publishAsync(topic, payload, { qos: 1 })));
  await client.endAsync();
}

export const numbers = (count: number, from = 0) => Array.from({ length: count }, (_, index) => String(from + index));

/** Changes the file or sends a signal, and waits for the gateway's verdict on it. */
export async function verdict(gateway: GatewayProcess, change: () => unknown) {
  const from = gateway.logs.length;
  await change();
  // The log line of an earlier request may arrive after its reply.
  const isVerdict = ({ msg, source }: Loose) => /^config (applied|refused)$/.test(msg) && /file|signal/.test(source);
  return waitFor(() => gateway.logs.slice(from).find(isVerdict), 'the verdict on the config');
}
