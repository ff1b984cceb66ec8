import type { Lifetime } from './group.ts';
import type { Queue } from './queue.ts';

export const QUEUES_PATH = '/api/v1/admin/queues';

export interface MemberStatus {
  name: string;
  protocol: string;
  in_flight: number;
}

export interface GroupStatus {
  name: string;
  lifetime: Lifetime;
  /** Messages that the group has not settled, those in flight included. */
  lag: number;
  in_flight: number;
  members: MemberStatus[];
}

export interface QueueStatus {
  name: string;
  depth: number;
  bytes: number;
  max_bytes: number;
  /** The offset that the next message will get. */
  end: number;
  groups: GroupStatus[];
}

export function describeQueue(queue: Queue): QueueStatus {
  return {
    name: queue.name,
    depth: queue.depth,
    bytes: queue.log.bytes,
    max_bytes: queue.policy.max_bytes,
    end: queue.log.flushedEnd,
    groups: [...queue.groups.values()].map((group) => ({
      name: group.name,
      lifetime: group.lifetime,
      lag: group.progress.size,
      in_flight: group.inFlight,
      members: group.members.map(({ consumer, held }) => ({
        name: consumer.name,
        protocol: consumer.protocol,
        in_flight: held,
      })),
    })),
  };
}
