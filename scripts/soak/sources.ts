import mqtt, { type IClientOptions, type MqttClient } from 'mqtt';
import { ignore } from '../../src/core/waiting.ts';
import type { Ledger } from './ledger.ts';
import type { Site } from './site.ts';

const INTERVAL_MS = 10;
const MAX_OUTSTANDING = 200;

export function connectMqtt(port: number, options: IClientOptions = {}): MqttClient {
  return mqtt
    .connect({
      host: '127.0.0.1',
      port,
      protocolVersion: 5,
      reconnectPeriod: 100,
      reconnectOnConnackError: true,
      ...options,
    })
    .on('error', ignore);
}

/** Sends 100 numbered readings a second from each kind of source. Returns a function that stops them. */
export function startSources({ gateway, upstream }: Site, ledger: Ledger): () => void {
  const publisher = (port: number, topic: string): ((payload: string) => Promise<unknown>) => {
    const client = connectMqtt(port);
    return (payload) => (client.connected ? client.publishAsync(topic, payload, { qos: 1 }) : Promise.reject());
  };
  let posting = false;
  // One at a time, since requests on several connections have no order.
  const post = async (body: string): Promise<void> => {
    if (posting) throw new Error('busy');
    posting = true;
    try {
      const response = await fetch(`${gateway.url}/in?subject=post/readings`, { method: 'POST', body });
      const text = await response.text();
      if (!response.ok) throw new Error(text);
    } finally {
      posting = false;
    }
  };
  const sources = {
    device: publisher(gateway.mqttPort, 'device/readings'),
    feed: publisher(upstream.port, 'feed/readings'),
    job: publisher(gateway.mqttPort, '$queue/jobs'),
    post,
  };

  const timers = Object.entries(sources).map(([source, send]) => {
    let next = 0;
    let outstanding = 0;
    return setInterval(() => {
      if (outstanding >= MAX_OUTSTANDING) return;
      const n = next++;
      outstanding++;
      send(JSON.stringify({ source, n, pad: 'x'.repeat(n % 50 === 0 ? 8000 : 100) }))
        .then(() => ledger.acknowledged.push({ source, n }), ignore)
        .finally(() => outstanding--);
    }, INTERVAL_MS);
  });
  return () => timers.forEach(clearInterval);
}
