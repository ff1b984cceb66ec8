import type { QueueClient, QueueSubscription } from '../../broker/queue-hook.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Group } from '../group.ts';
import type { Lease } from '../lease.ts';
import type { Consumer, Member } from '../member.ts';
import type { QueuedMessage } from '../stored.ts';

const DEFAULT_PREFETCH = 32;
const MAX_PREFETCH = 10_000;

export interface Options {
  /** Settled by a publish to `$ack`, `$nack` or `$reject`, and not by PUBACK. */
  readonly manual: boolean;
  readonly prefetch: number;
}

export function readOptions({ userProperties }: QueueSubscription): Options {
  const ack = userProperties.ack?.toLowerCase() ?? 'auto';
  const prefetch = Number(userProperties.prefetch ?? DEFAULT_PREFETCH);
  if (ack !== 'manual' && ack !== 'auto') {
    throw new Refusal('invalid_request', 'the user property "ack" must be "auto" or "manual"');
  }
  if (!Number.isInteger(prefetch) || prefetch < 1 || prefetch > MAX_PREFETCH) {
    throw new Refusal('invalid_request', `the user property "prefetch" must be a number from 1 to ${MAX_PREFETCH}`);
  }
  return { manual: ack === 'manual', prefetch };
}

/** One MQTT client's membership of one group. */
export class GroupSubscription implements Consumer {
  readonly name: string;
  readonly protocol = 'mqtt';
  readonly group: Group;
  readonly member: Member;
  options: Options;
  readonly #client: QueueClient;
  readonly #filter: string;
  /** By `message-id`: deliveries that wait for a settling publish. */
  readonly #unsettled = new Map<string, Lease>();
  #pruneAbove = MAX_PREFETCH;

  constructor(client: QueueClient, filter: string, group: Group, options: Options) {
    this.name = client.id;
    this.options = options;
    this.#client = client;
    this.#filter = filter;
    this.group = group;
    this.member = group.join(this);
  }

  hasRoom(held: number): boolean {
    return held < this.options.prefetch && this.#client.hasRoom;
  }

  deliver(lease: Lease, { message }: QueuedMessage): void {
    const { queue, name: group } = this.group;
    const { manual } = this.options;
    const offset = String(lease.entry.sequence);
    const id = `${queue.name}:${offset}`;
    const headers: Record<string, string> = {
      ...message.headers,
      'mqtt.message-id': message.id,
      'message-id': id,
      'group-id': group,
      queue: queue.name,
      offset,
      'delivery-count': String(lease.count),
    };
    if (message.subject !== queue.topic) headers['x-source-topic'] = message.subject;
    if (manual) this.#remember(id, lease);
    this.#client.send(message.with({ subject: queue.topic, headers, retained: false }), this.#filter, (accepted) => {
      if (!accepted) lease.nack('the MQTT client refused the message, or takes no packet of its size');
      else if (!manual) lease.ack();
    });
  }

  /** The delivery with this `message-id`, if it is still this client's to settle. */
  claim(id: string): Lease | undefined {
    const lease = this.#unsettled.get(id);
    this.#unsettled.delete(id);
    return lease?.open ? lease : undefined;
  }

  #remember(id: string, lease: Lease): void {
    if (this.#unsettled.set(id, lease).size <= this.#pruneAbove) return;
    for (const [oldId, old] of this.#unsettled) if (!old.open) this.#unsettled.delete(oldId);
    this.#pruneAbove = this.#unsettled.size + MAX_PREFETCH;
  }
}
