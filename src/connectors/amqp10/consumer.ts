import type { Delivery, EventContext } from 'rhea';
import { fromAmqp10 } from '../../protocol/amqp/amqp10.ts';
import type { Feed } from '../feed.ts';
import type { Prefetch } from '../prefetch.ts';
import type { Attempt } from '../redialer.ts';
import type { ReceiverConfig } from '../spec.ts';
import type { Amqp10Connection } from './connection.ts';
import { clipLargeMessages, isClipped } from './internals.ts';
import { attached, terminus } from './link.ts';
import type { Amqp10ReceiverOptions } from './spec.ts';

/** rhea remembers every delivery that came after the oldest unsettled one. This many may pass one that is slow. */
const OVERTAKING = 16_384;
/** What a message may take beside its payload. */
const PROPERTIES_BYTES = 64 << 10;

/** Attaches a receiving link, whose credit comes back as its messages are settled. */
export async function consume(
  { id, options: { receiver: options } }: ReceiverConfig<Amqp10ReceiverOptions>,
  connection: Amqp10Connection,
  attempt: Attempt,
  prefetch: Prefetch,
): Promise<Feed<Delivery>> {
  const settle = (delivery: Delivery, outcome: 'accept' | 'release' | 'reject'): void => {
    if (attempt.over) return;
    delivery[outcome]();
    link.add_credit(1);
  };
  const { count: credit, feed } = prefetch.open<Delivery>(attempt, {
    accept: (delivery) => settle(delivery, 'accept'),
    // rhea gives two neighbours that are settled in one tick the outcome of the first, which would lose one of them.
    refuse: (delivery) => setImmediate(settle, delivery, 'release'),
    discard: (delivery) => setImmediate(settle, delivery, 'reject'),
  });
  const link = connection.beginSession(attempt, credit + OVERTAKING).open_receiver({
    name: options.subscription_name ?? (options.durability_mode > 0 ? id : undefined),
    source: terminus(options),
    snd_settle_mode: 0,
    autoaccept: false,
    credit_window: 0,
  });
  const limit = options.max_payload_bytes;
  clipLargeMessages(link, limit + PROPERTIES_BYTES);
  link.on('message', ({ delivery, message }: Required<EventContext>) => {
    // A message in a vendor's own format is not decoded.
    const read = fromAmqp10(Buffer.isBuffer(message) ? { body: message } : message, options.address);
    if (isClipped(delivery) || read.payload.length > limit) feed.pushOversized(delivery, read, limit);
    else feed.push(delivery, read);
  });
  await attached(link, attempt);
  link.add_credit(credit);
  return feed;
}
