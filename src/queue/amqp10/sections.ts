import rhea, { type Message as Amqp10Message } from 'rhea';
import type { Message } from '../../core/message.ts';
import { fromAmqp10, toAmqp10 } from '../../protocol/amqp/amqp10.ts';
import { HEADER, isPriority, timeToLive } from '../../protocol/amqp/headers.ts';
import type { QueuedMessage } from '../stored.ts';
import { encodeHeaderSection, readDescriptor } from './rhea-internals.ts';
import { ValueChecker } from './values.ts';

const SECTIONS = [
  'amqp:header:list',
  'amqp:delivery-annotations:map',
  'amqp:message-annotations:map',
  'amqp:properties:list',
  'amqp:application-properties:map',
  'amqp:data:binary',
  'amqp:amqp-sequence:list',
  'amqp:value:*',
  'amqp:footer:map',
];
const FIRST_CODE = 0x70;
/** The header and the delivery annotations belong to one hop. */
const HOP_SECTIONS = 2;

/** Where the part that is passed on unchanged begins. Throws if the bytes are not a message. */
function lastingPartAt(bytes: Buffer): number {
  const checker = new ValueChecker(bytes);
  let lastingAt = 0;
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    end = checker.skip(start);
    const descriptor = readDescriptor(bytes.subarray(start));
    const index = typeof descriptor === 'number' ? descriptor - FIRST_CODE : SECTIONS.indexOf(String(descriptor));
    if (SECTIONS[index] === undefined) throw new Error('it holds something that is no message section');
    if (index < HOP_SECTIONS && start === lastingAt) lastingAt = end;
  }
  return lastingAt;
}

export interface DecodedSections {
  /** The `to` property, which names the queue on a link that has no target. */
  readonly to: unknown;
  toStored(subject: string): QueuedMessage;
}

/** Other protocols get the payload and text headers. AMQP 1.0 consumers get these very bytes, types and all. */
export function readMessage(bytes: Buffer): DecodedSections {
  const lasting = bytes.subarray(lastingPartAt(bytes));
  const decoded = rhea.message.decode(bytes) as unknown as Amqp10Message;
  return {
    to: decoded.to,
    toStored(subject) {
      const message = fromAmqp10(decoded, subject);
      const payloadAt = lasting.length - message.payload.length;
      const endsInPayload = payloadAt >= 0 && message.payload.equals(lasting.subarray(payloadAt));
      const amqp10 = endsInPayload
        ? { before: lasting.toString('base64', 0, payloadAt) }
        : { whole: lasting.toString('base64') };
      return { message, note: { amqp10 } };
    },
  };
}

/** Most deliveries have this header, and rhea is slow to encode one. */
const USUAL_HEADER = encodeHeaderSection({ durable: true, delivery_count: 0 });

function headerOf(message: Message, delivery_count: number): Buffer {
  const text = message.headers[HEADER.priority];
  const priority = text !== undefined && isPriority(text) ? Number(text) : undefined;
  const ttl = timeToLive(message);
  if (priority === undefined && ttl === undefined && delivery_count === 0) return USUAL_HEADER;
  return encodeHeaderSection({ durable: true, priority, ttl, delivery_count });
}

export function encodeMessage({ message, note }: QueuedMessage, earlierDeliveries: number): Buffer {
  const original = note?.amqp10;
  if (!original) return rhea.message.encode({ ...toAmqp10(message), delivery_count: earlierDeliveries });
  const header = headerOf(message, earlierDeliveries);
  return 'whole' in original
    ? Buffer.concat([header, Buffer.from(original.whole, 'base64')])
    : Buffer.concat([header, Buffer.from(original.before, 'base64'), message.payload]);
}
