import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import type { GatewayProcess, Loose } from '../support/gateway-process.ts';

/** examples/jsonhub.yaml on a free port, with a second stream at /copy that gets the same messages. */
export function hubConfig({ http = {}, receiver = {}, sender = {}, copy = {} }: Record<string, Loose> = {}): Loose {
  const config = parse(readFileSync(new URL('../../examples/jsonhub.yaml', import.meta.url), 'utf8'));
  Object.assign(config.receivers[0].options, receiver);
  Object.assign(config.senders[0].options, sender);
  config.senders.push({ id: 'copy', transport: 'http', options: { path: '/copy', ...copy } });
  config.bindings.push({ id: 'to-copy', sender_id: 'copy' });
  Object.assign(config.routes[0], { bindings: ['to-subscribers', 'to-copy'], resolver: { type: 'all' } });
  return { ...config, http };
}

export async function post(gateway: GatewayProcess, value: unknown, subject = 'hub') {
  const response = await fetch(`${gateway.url}/hub?subject=${subject}`, {
    method: 'POST',
    body: JSON.stringify(value),
  });
  if (!response.ok) throw new Error(await response.text());
}
