import { brokerSchema } from '../../broker/config.ts';
import { type Block, leave, refuse, wordsOf } from './block.ts';
import type { MosquittoListener } from './listeners.ts';

const HOURS: Readonly<Record<string, number>> = { h: 1, d: 24, w: 7 * 24, m: 30 * 24, y: 365 * 24 };
const DEFAULT_CLIENT_BUFFER = brokerSchema.parse({}).max_client_buffer;
/** `message_size_limit` counts the payload alone. */
const ROOM_FOR_TOPIC = 65_536;

function sessionExpiry(global: Block): string | undefined {
  const line = global.take('persistent_client_expiration');
  if (!line) return undefined;
  const [, count, unit = ''] =
    /^(\d+)([hdwmy])$/i.exec(wordsOf(line)[0] ?? '') ?? refuse(line, 'expected a time such as 14d');
  const hours = Number(count) * (HOURS[unit.toLowerCase()] as number);
  return hours % 24 === 0 ? `${hours / 24}d` : `${hours}h`;
}

function packetSize(bytes: number | undefined): object | undefined {
  if (bytes === undefined) return undefined;
  return { max_packet_size: bytes, ...(2 * bytes > DEFAULT_CLIENT_BUFFER && { max_client_buffer: 2 * bytes }) };
}

/** The keys of `broker` that stand for Mosquitto's limits. */
export function readLimits(global: Block, listeners: readonly MosquittoListener[]): object {
  const limits = {};
  const carry = (key: string, settings: object | false | undefined | 0): void => {
    const line = global.find(key);
    if (!settings || !line) return;
    const [issue] = brokerSchema.safeParse(settings).error?.issues ?? [];
    if (issue) leave(line, `broker.${issue.path.join('.')} ${issue.message}`);
    else Object.assign(limits, settings);
  };
  const payload = global.takeLimit('message_size_limit');
  carry('message_size_limit', packetSize(payload && payload + ROOM_FOR_TOPIC));
  carry('max_packet_size', packetSize(global.takeLimit('max_packet_size')));
  const backlog = global.takeLimit('max_queued_bytes');
  carry('max_queued_bytes', backlog && { max_backlog_size: backlog });
  carry('persistent_client_expiration', { max_session_expiry: sessionExpiry(global) });
  for (const key of ['max_keepalive', 'sys_interval']) {
    const seconds = global.takeLimit(key);
    carry(key, seconds && { [key]: `${seconds}s` });
  }

  // One limit serves all listeners, and a connection by TLS or WebSocket counts as two.
  const places = listeners.map(
    ({ block, key }) => (block.takeLimit('max_connections') ?? 0) * (key === 'listen' ? 1 : 2),
  );
  if (places.length > 0 && !places.includes(0))
    return { ...limits, max_connections: places.reduce((sum, one) => sum + one) };
  for (const line of listeners.map(({ block }) => block.find('max_connections')))
    if (line?.carried) leave(line, 'broker.max_connections counts all listeners together');
  return limits;
}
