import { isUtf8 } from 'node:buffer';
import { steadyNow } from '../../core/clock.ts';
import type { Message } from '../../core/message.ts';

/** The headers that stand for AMQP's own properties. Those that MQTT 5 has too keep its names, so they cross. */
export const HEADER = {
  contentType: 'mqtt.content-type',
  contentEncoding: 'amqp.content-encoding',
  correlationId: 'mqtt.correlation-data',
  replyTo: 'mqtt.response-topic',
  priority: 'amqp.priority',
  type: 'amqp.type',
  appId: 'amqp.app-id',
  groupId: 'amqp.group-id',
} as const;

/** The longest time to live that AMQP 1.0 and RabbitMQ can hold, about 49 days. */
const MAX_TTL_MS = 0xffff_ffff;

function structureText(value: object): string {
  try {
    return JSON.stringify(value);
  } catch {
    // A table can nest deeper than the stack allows, and throwing would make the message come back for ever.
    return '"nested too deeply"';
  }
}

/** A typed AMQP value as the text of a header. Bytes that are not UTF-8 become base64, and structures JSON. */
export function headerText(value: unknown): string {
  if (Buffer.isBuffer(value)) return value.toString(isUtf8(value) ? 'utf8' : 'base64');
  if (value instanceof Date) return value.toJSON() ?? '';
  if (typeof value === 'object') return value === null ? '' : structureText(value);
  return String(value);
}

/** A priority is one byte. */
export function isPriority(text: string): boolean {
  return /^(0|[1-9]\d{0,2})$/.test(text) && Number(text) <= 255;
}

/** A time to live of 0 means "now or never", which a message that has arrived has met. */
export function expiryFrom(ttl: unknown): number | undefined {
  const milliseconds = Number(ttl);
  return milliseconds > 0 && milliseconds <= MAX_TTL_MS ? steadyNow() + milliseconds : undefined;
}

export function timeToLive({ expiresAt }: Message): number | undefined {
  if (expiresAt === undefined) return undefined;
  return Math.min(MAX_TTL_MS, Math.max(1, Math.ceil(expiresAt - steadyNow())));
}
